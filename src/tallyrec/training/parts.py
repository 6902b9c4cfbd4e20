"""The former names of `segments`."""

from tallyrec.training.segments import SegmentFactory as PartFactory
from tallyrec.training.segments import Segments as Parts
from tallyrec.training.segments import SegmentT as PartT
from tallyrec.training.segments import SingleSegment as SinglePart

__all__ = ["PartFactory", "PartT", "Parts", "SinglePart"]
