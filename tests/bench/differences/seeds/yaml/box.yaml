name: box
sizes: [1, 2]
parts:
  - &a "lid"
  - *a
