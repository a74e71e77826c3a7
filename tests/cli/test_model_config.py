import json

import pytest

CONFIG = json.dumps({"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2, "note": "é 😀"}, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_config_is_read_in_any_unicode_encoding(stepscope, tmp_path, encoding):
    def parameters(content):
        (tmp_path / "config.json").write_bytes(content)
        return stepscope.json("estimate", "--model", "config.json", "--gpu", "A100")["parameters"]

    assert parameters(CONFIG.encode(encoding)) == parameters(CONFIG.encode())
