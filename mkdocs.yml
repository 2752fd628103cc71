# The manual as a site: `make docs` builds it into build/site.
site_name: gbdt_gpu
site_description: Gradient-boosted trees on NVIDIA GPUs and CPUs, with the same model on each
site_dir: build/site
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md]

# Any warning fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# The site loads nothing from other hosts. Web fonts, `repo_url` and Mermaid diagrams all would.
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
extra:
  generator: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-.,:=()]+'
  - mkdocstrings:
      handlers:
        python:
          options:
            # Some docstrings and signatures are assembled on import, so the source lacks them.
            force_inspection: true
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

# docs/site_hooks.py supplies index.md, changelog.md, license.md and the pages in api/.
nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Training:
      - usage.md
      - command-line.md
      - defaults.md
      - tuning.md
      - objectives.md
      - evaluation.md
      - growth.md
      - outputs.md
      - intervals.md
      - classic.md
  - Data:
      - tables.md
      - categories.md
      - text.md
      - sparse.md
  - Models:
      - serving.md
      - explaining.md
      - migrating.md
      - importing.md
      - exporting.md
      - integrations.md
  - Scale:
      - gpu.md
      - out-of-core.md
      - dask.md
      - cloud.md
      - faults.md
  - Reference:
      - parameters.md
      - API:
          - api.md
          - api/training.md
          - api/estimators.md
          - api/classic.md
          - api/dask.md
          - api/interop.md
          - api/plot.md
      - model-format.md
      - changelog.md
      - license.md
  - Inside:
      - architecture.md
      - benchmarks.md
      - gpu-budget.md
