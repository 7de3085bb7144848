# `mkdocs build` or `mkdocs serve`. docs/tools/hooks.py gathers the pages and makes the navigation.
site_name: ctreemi
site_description: Conditional inference trees from incomplete data, by multiple imputation
site_dir: build/site
use_directory_urls: false  # so that it can be read from a folder too
strict: true
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
watch: [README.md, benchmarks/results, ctreemi]
hooks: [docs/tools/hooks.py]

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so no page loads a script from elsewhere
extra_css: [docs/tools/site.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # it would take a NamedTuple's fields for unknown
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            show_bases: false
            show_root_full_path: false
            show_root_toc_entry: false
            show_source: false
