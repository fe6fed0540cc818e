"""The tests of the job pages again, with each checkpoint resumed on two ranks by the page's own command."""

import pytest
from test_docs_jobs import test_images, test_medical_volumes, test_tables, test_video  # noqa: F401

pytest_plugins = ["doc_examples.runner"]


@pytest.fixture
def torchrun():
    return True
