site_name: multiway
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
nav:
  - Tutorial: index.md
  - Examples: examples.md
  - Data:
      - Reading data: reading.md
      - Large data: large-data.md
      - Tables: tables.md
      - Surveys: surveys.md
      - Raking: raking.md
  - Models:
      - The model language: models.md
      - Loglinear models: loglinear.md
      - Association models: association.md
      - Marginal models: marginal.md
      - Graphs: graphs.md
      - Wide tables: wide.md
      - Responses: responses.md
      - Recapture: recapture.md
      - Latent classes: latent-classes.md
      - Rasch models: rasch.md
      - Networks: networks.md
      - Bounds: bounds.md
  - Inference:
      - P-values: p-values.md
      - Tests and measures: tests.md
      - Bayesian analysis: bayes.md
  - Pictures:
      - Displays: displays.md
      - Explorer: explorer.md
  - Reference:
      - API: api.md
      - From R, SAS and SPSS: translation.md
      - Limits: limits.md
      - Speed: speed.md
      - Architecture: architecture.md
