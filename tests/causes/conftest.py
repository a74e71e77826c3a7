from __future__ import annotations

import pytest
from cause_cases import Analyst


@pytest.fixture
def analyst(tmp_path):
    return Analyst(tmp_path)
