site_name: everselect
site_dir: build/site
use_directory_urls: false  # So that the pages open from the disk.
exclude_docs: |
  *.py
  assets/javascripts/lunr/
hooks: [scripts/site_pages.py]

theme:
  name: material
  font: false  # Its fonts would come from the network.
  features: [content.code.copy, navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Guide:
      - budgets.md
      - weekly-job.md
      - replay.md
      - teaching.md
      - report.md
      - sharing.md
      - pipeline.md
      - columns.md
      - monitoring.md
      - scale.md
  - Look-up:
      - settings.md
      - python.md
      - command.md
      - files.md
      - knowledge-base.md
  - Methods and figures:
      - adaptive.md
      - figures.md
      - paper.md
      - own-method.md
  - Reference:
      - reference/everselect.md
      - reference/results.md
      - reference/everselect.report.md
      - reference/everselect.methods.md
      - reference/everselect.baselines.md
      - reference/everselect.experiments.md
      - reference/everselect.paper.md
  - contributing.md
