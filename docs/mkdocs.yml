site_name: fairstats
site_description: Fair statistical modelling in Python
docs_dir: pages
site_dir: ../site
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_style: numpy
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: false
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start here: index.md
  - Questions: [pay.md, alternatives.md, audits.md, choosing.md, regression.md, bounds.md, adjusting.md, pca.md]
  - Working with it: [data.md, reports.md, command-line.md, saving.md, scale.md, scikit-learn.md, migrating.md]
  - Vignettes:
      - Pay gaps: vignettes/pay.html
      - Auditing a score: vignettes/audit.html
      - Lending: vignettes/lending.html
      - Insurance: vignettes/insurance.html
      - A regression study: vignettes/study.html
      - The regression paper: vignettes/regression_paper.html
      - The PCA paper: vignettes/pca_paper.html
  - Look up: [glossary.md, methods.md, performance.md, reference.md, format.md, development.md]
