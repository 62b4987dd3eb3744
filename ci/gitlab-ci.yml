# Include from .gitlab-ci.yml. Set the CI variable TRTCOMPAT_SOURCE to what pip should install (a wheel's URL, or
# git+https://...), and list your GPU runners' tags under GPU.
.trtcompat:
  image: python:3.12
  variables:
    FROM: "10.16"
    TO: "11"
  before_script:
    - python3 -m venv /tmp/trtcompat && /tmp/trtcompat/bin/pip install "$TRTCOMPAT_SOURCE"
    - export PATH="/tmp/trtcompat/bin:$PATH"

trtcompat-scan:
  extends: .trtcompat
  script:
    - trtcompat scan . --from "$FROM" --to "$TO"

trtcompat-gpu:
  extends: .trtcompat
  parallel:
    matrix:
      - GPU: [l4, h100]
  tags: [$GPU]
  script:
    - trtcompat upgrade . --from "$FROM" --to "$TO" --out "runs/$GPU"
  artifacts:
    when: always
    paths: [runs]

trtcompat-summary:
  extends: .trtcompat
  needs: [trtcompat-gpu]
  when: always
  script:
    - trtcompat report runs/* --out merged
  artifacts:
    when: always
    expose_as: TensorRT upgrade report
    paths: [merged/report.html]
    reports:
      junit: merged/junit.xml
