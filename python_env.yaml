python: "3.14"
build_dependencies: [pip]
dependencies:
  - -r requirements.lock
