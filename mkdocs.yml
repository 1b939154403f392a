site_name: polytangle
theme:
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences]
exclude_docs: "*.py"
plugins:
  - search
  - macros:
      module_name: docs/commands
      render_by_default: false
      force_render_paths: command-line.md
      j2_variable_start_string: "<!--"
      j2_variable_end_string: "-->"
      on_undefined: strict
      on_error_fail: true
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - index.md
  - Tutorials: [plant.md, laws.md, surrogates.md, matlab.md]
  - Guides: [choosing.md, python.md, dirty-records.md, prior-knowledge.md, channels.md, chaos.md, fields.md, filtering.md, diagnose.md, validate.md, report.md, control.md, export.md, scale.md, pytorch.md]
  - Methods: [methods.md, dynamics.md, networks.md, entanglement.md]
  - Reference: [command-line.md, api.md, files.md, model-file.md, limits.md]
  - The paper: [paper.md, notation.md, experiments.md]
  - Project: [benchmarks.md, architecture.md]
