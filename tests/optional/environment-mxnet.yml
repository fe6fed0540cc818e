# For test_trainers_mxnet.py. MXNet needs NumPy 1, so it cannot share the other frameworks' environment.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - minio-server
  - libgfortran5 # brings libquadmath, which MXNet's wheel links to
  - pip
  - pip:
      - boto3
      - mxnet==1.9.1
      - numpy==1.26.4
      - pillow
      - pyarrow==18.1.0
      - pytest
      - pytest-timeout
      - setuptools
