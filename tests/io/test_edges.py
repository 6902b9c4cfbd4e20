"""Edge lists go through the one reader, under whatever names they have."""

import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.graphs import edges_of

import tallyrec

BODY = "ana,bo\nbo,ana\ncy,bo\ncy,cy\n"
EDGES = {("ana", "bo"): 1, ("bo", "cy"): 1}
HEADERS = (
    "source,target from,to src,dst userID,friendID user1,user2 node_a,node_b FromNodeId,ToNodeId id_1,id_2"
)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "edges.txt"
        path.write_text(text)
        return tallyrec.read(path, edges=True, **options)

    return read


@pytest.mark.parametrize("header", ["", *HEADERS.split(), "user,item", "item1,item2", "Name 1,Name 2", "u,v"])
def test_usual_headers_or_none(read, header):
    graph = read(f"{header}\n{BODY}".lstrip())
    assert edges_of(graph) == EDGES
    assert (graph.source.used, graph.source.merged, graph.source.dropped) == (2, 1, {"self-loop": 1})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("node1,node2\nnode3,node4\n", {("node1", "node2"): 1, ("node3", "node4"): 1}),
        ("gene1,gene2\ngene2,gene17\n", {("gene1", "gene2"): 1, ("gene17", "gene2"): 1}),
        ("u,v\nw,x\n", {("u", "v"): 1, ("w", "x"): 1}),
        ("protein1 protein2 evidence\np q lab\nq r text\n", {("p", "q"): 1, ("q", "r"): 1}),
        ("u,v\n1,2\n2,3\n", {("1", "2"): 1, ("2", "3"): 1}),
        ("node_1,node_2\n1,2\n2,3\n", {("1", "2"): 1, ("2", "3"): 1}),
        ("# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", {("1", "2"): 1, ("2", "3"): 1}),
        ("% sym weighted\n1 2 5\n3 2 0.5\n", {("1", "2"): 5, ("2", "3"): 0.5}),
        (
            "Id,Source,Target,Type,Weight\n0,a,b,Undirected,2\n1,c,b,Undirected,3\n",
            {("a", "b"): 2, ("b", "c"): 3},
        ),
        ("date,who,whom\n2024-01-01,a,b\n2024-01-02,b,a\n", {("a", "b"): 2}),
        ("1,x\n2,1\n1,1\n", {("1", "x"): 1, ("1", "2"): 1}),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n", {(0, 1): 1, (1, 2): 1}),
    ],
)
def test_other_layouts(read, text, expected):
    assert edges_of(read(text)) == expected


def test_ends_that_cannot_be_told_are_asked_for(read):
    text = "p,q,r\n1,2,3\n4,5,6\n"
    with pytest.raises(tallyrec.DataError, match="two ends"):
        read(text)
    assert edges_of(read(text, user="p", item="r")) == {("1", "3"): 1, ("4", "6"): 1}


@pytest.mark.parametrize("text", ["source,weight\na,2\nb,3\n", "source,date\na,2024-01-01\nb,2024-01-02\n"])
def test_a_weight_or_a_time_is_not_taken_for_an_end(read, text):
    with pytest.raises(tallyrec.DataError, match="two ends"):
        read(text)


@pytest.mark.parametrize("body", ["1,2.0\n2,3.0\n", "2.0,1\n3.0,2\n"])
def test_a_node_spelled_in_two_ways_is_one_node(read, body):
    graph = read(f"source,target\n{body}")
    assert (graph.n_users, graph.n_pairs) == (3, 4)


def test_a_file_of_self_loops_is_refused(read):
    with pytest.raises(tallyrec.DataError, match="2 self-loop"):
        read("1,1\n2,2\n")


def test_the_two_directions_may_lie_in_different_files(tmp_path):
    (tmp_path / "a.csv").write_text("source,target\nana,bo\n")
    (tmp_path / "b.csv").write_text("source,target\nbo,ana\ncy,bo\n")
    assert edges_of(tallyrec.scan(tmp_path, edges=True).read()) == EDGES


@pytest.mark.parametrize("columns", [None, ["a", "b"], ["userID", "friendID"]])
def test_frames(columns):
    frame = pd.DataFrame([line.split(",") for line in BODY.split()], columns=columns)
    assert edges_of(tallyrec.Interactions.from_edges(frame)) == EDGES
    table = tallyrec.Table({str(name): frame[name].to_numpy(object) for name in frame})
    assert edges_of(tallyrec.Interactions.from_edges(table)) == EDGES


def test_an_adjacency_matrix_keeps_its_nodes_without_edges():
    graph = tallyrec.Interactions.from_edges(csr_array([[5, 2, 0, 0], [2, 0, 0, 0], [0, 3, 0, 0], [0] * 4]))
    assert edges_of(graph) == {(0, 1): 2, (1, 2): 3}
    assert graph.users.ids.tolist() == [0, 1, 2, 3]
    assert graph.source.dropped == {"self-loop": 1}


def test_a_matrix_that_is_not_square_is_refused():
    with pytest.raises(tallyrec.DataError, match="square"):
        tallyrec.Interactions.from_edges(csr_array([[0, 1, 1], [1, 0, 0]]))
