"""The gateways that are compared: how each is installed and started."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

CACHE = Path(os.environ.get("TIERLINE_PEERS") or Path.home() / ".cache/tierline-peers")
NGINX_VERSION = "1.31.1"
LITELLM_VERSION = "1.114.1"
KEY = "sk-bench-0123456789abcdef0123456789abcdef"
MODEL = "claude-haiku-4-5"
STUB_PORT = 9100


@dataclass
class Recipe:
    name: str
    port: int
    command: list[str]
    files: dict[str, str]
    environment: dict[str, str] = field(default_factory=dict)


def nginx(port: int) -> Recipe:
    home = CACHE / "nginx"
    if not any(home.glob(f"conda-meta/nginx-{NGINX_VERSION}-*.json")):
        install("micromamba", "create", "-q", "-y", "-p", str(home), "-c", "conda-forge", f"nginx={NGINX_VERSION}")
    temporary = " ".join(f"{kind}_temp_path t;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    file = f"""
        user root; daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
          access_log off; keepalive_requests 1000000; {temporary}
          upstream stub {{ server 127.0.0.1:{STUB_PORT}; keepalive 64; }}
          server {{
            listen 127.0.0.1:{port};
            location / {{ proxy_pass http://stub; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }}
          }}
        }}"""
    return Recipe("nginx", port, [str(home / "bin/nginx"), "-p", ".", "-e", "stderr", "-c", "nginx.conf"], {"nginx.conf": file})


def litellm(port: int) -> Recipe:
    home = CACHE / "litellm"
    if not any(home.glob(f"lib/*/site-packages/litellm-{LITELLM_VERSION}.dist-info")):
        install(sys.executable, "-m", "venv", str(home))
        install(str(home / "bin/pip"), "install", "-q", "uv")
        with tempfile.NamedTemporaryFile("w") as overrides:
            # The enterprise package is not open source, and is not needed.
            print('litellm-enterprise; sys_platform == "never"', file=overrides, flush=True)
            package = f"litellm[proxy]=={LITELLM_VERSION}"
            install(str(home / "bin/uv"), "pip", "install", "-q", "-p", str(home / "bin/python"), "--override", overrides.name, package)
    upstream = {"model": f"anthropic/{MODEL}", "api_base": f"http://127.0.0.1:{STUB_PORT}", "api_key": "dummy"}
    file = {"general_settings": {"master_key": KEY}, "model_list": [{"model_name": "bench", "litellm_params": upstream}]}
    environment = {
        "LITELLM_RUST_FIRST": "true",
        "LITELLM_TELEMETRY_DISABLED": "true",
        "LITELLM_DISABLE_LATEST_RELEASE_CHECK": "true",
        "LITELLM_LOG": "ERROR",
        "RUST_LOG": "error",
    }
    for data in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"):
        environment[f"LITELLM_LOCAL_{data}"] = "True"
    command = [str(home / "bin/litellm"), "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    return Recipe("LiteLLM", port, command, {"litellm.yaml": json.dumps(file)}, environment)


def tierline(port: int, binary: Path, record: str) -> Recipe:
    file = f"""
        [serve]
        record = "{record}"
        [[tier]]
        id = "stub"
        provider = "anthropic"
        model = "{MODEL}"
        base_url = "http://127.0.0.1:{STUB_PORT}/v1"
        api_key_env = "TIER_KEY"
        [[client]]
        id = "bench"
        key_env = "CLIENT_KEY"
        """
    # A key of a real length is looked for in every delta.
    keys = {"CLIENT_KEY": KEY, "TIER_KEY": "sk-ant-dummy-0123456789abcdef0123456789abcdef"}
    return Recipe(f"tierline, {record}", port, [str(binary), "serve", "--port", str(port)], {"tierline.toml": file}, keys)


def install(*command: str) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    subprocess.run(command, stdout=sys.stderr, check=True)
