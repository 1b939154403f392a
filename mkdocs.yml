site_name: polytangle
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences]
hooks: [docs/commands.py]
exclude_docs: "*.py"
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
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
  - Tutorials: [plant.md, dirty-records.md, laws.md, chaos.md, surrogates.md, pytorch.md]
  - Guides: [choosing.md, python.md, prior-knowledge.md, channels.md, fields.md, filtering.md, diagnose.md, validate.md, report.md, control.md, export.md, scale.md]
  - Methods: [dynamics.md, networks.md, entanglement.md]
  - Reference: [command-line.md, api.md, files.md, model-file.md, limits.md]
  - The paper: [paper.md, notation.md, experiments.md]
  - Project: [benchmarks.md, architecture.md]
