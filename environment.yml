# Run from the top of the checkout. pyproject.toml lists the dependencies.
name: ssmamp
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The newest Python often has no wheels yet for the compiled dependencies.
  - python=3.13
  - pip
  - pip:
      - --editable .
