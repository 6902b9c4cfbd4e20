site_name: tallyrec
theme:
  name: readthedocs
nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - How to:
      - data.md
      - databases.md
      - models.md
      - goal.md
      - lists.md
      - visits.md
      - rules.md
      - evaluation.md
      - updating.md
      - serving.md
      - live.md
      - scale.md
  - Models:
      - auto.md
      - variational.md
      - powerlaw.md
  - Reference:
      - reference.md
      - model-file.md
      - benchmarks.md
      - architecture.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_"]
            force_inspection: true  # the query methods are made at import
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_heading: true
            show_source: false
