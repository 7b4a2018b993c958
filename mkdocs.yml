site_name: mfjax
use_directory_urls: false
hooks: [scripts/generated_pages.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [site.css]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            merge_init_into_class: true
            inherited_members: [summary, cost_to_reach, break_even, recommendation, has_costs]
            show_overloads: false
            filters: ["!^_", "^__call__$"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - Notebooks:
      - notebooks/multifidelity.md
      - notebooks/own_data.md
      - notebooks/self_consistency.md
      - notebooks/autodiff.md
  - Data: [conventions.md, files.md, tables.md, outputs.md, checks.md, labelling.md]
  - Multifidelity: [multifidelity.md, force-fields.md, curves.md, planning.md, multifidelity-results.md, force-field-results.md]
  - Hamiltonians: [pretrained.md, hamiltonian.md, hamiltonian-network.md, extending.md, hamiltonian-results.md, dft.md, geometry.md, dft-benchmarks.md]
  - Reference: [scaling.md, cli.md, api.md, architecture.md]
