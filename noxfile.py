"""The project's checks. `nox` alone runs those that CI does; the long ones are run by name."""

import os

import nox

# The tests start hundreds of processes, which is slow unless bytecode is kept.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

nox.options.sessions = [
    "lint",
    "types",
    "docs",
    "trio",
    "lowest",
    "package",
    "langgraph",
    "newest",
    "tests",
]
nox.options.sessions += ["integrations"]
nox.options.default_venv_backend = "uv|virtualenv"

EXTRAS = "postgres,redis,dask,server,otel,crypto"
EVERYTHING = f".[test,{EXTRAS}]"
#: The extras for other libraries' agents. Only `integrations` runs the tests that need them.
AGENT_EXTRAS = "langgraph,pydantic-ai,openai-agents"
#: What those tests need besides. The manual states these versions.
AGENT_LIBRARIES = ["pydantic-ai-slim[openai,mcp]==2.84.0", "openai-agents==0.30.0"]
AGENT_LIBRARIES += ["langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11"]
AGENT_LIBRARIES += ["deepagents==0.7.32", "langgraph-supervisor==0.0.31", "langchain-mcp-adapters"]
TRIO_SERIES = [f"0.{minor}" for minor in range(28, 36)]
#: `.ci/run` installs this version.
NEWEST_PYTHON = "3.15"
#: In CI the sessions that use this run beside others, so more processes would only repeat imports.
PARALLEL = [] if os.environ.get("CI") else ["-n", "2"]


@nox.session
def lint(session):
    """ruff on all code, strict mypy on the source, and the direction of imports."""
    session.install("-e", f".[test,{EXTRAS},{AGENT_EXTRAS}]", "ruff", "mypy", "import-linter")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def types(session):
    """The manual's code passes mypy and pyright, and both catch the mistakes that they should."""
    session.install("-e", EVERYTHING, "mypy", "pyright[nodejs]")
    session.run("pytest", "-q", "tests/docs/check_types.py")


@nox.session
def tests(session):
    """The whole suite, on the newest trio that the requirements allow."""
    session.install("-e", EVERYTHING)
    session.run("pytest", *(session.posargs or ["-n", "3", "--dist", "worksteal"]))


@nox.session
def docs(session):
    """Build the manual and the reference into build/docs. A warning is an error."""
    tools = ["langchain-core", "sphinx", "myst-parser", "furo"]
    session.install("-e", f".[{EXTRAS},{AGENT_EXTRAS}]", *tools)
    session.run("sphinx-build", "--quiet", "--fresh-env", "--fail-on-warning", "docs", "build/docs")


@nox.session(python=NEWEST_PYTHON)
def newest(session):
    """The core of the suite on the newest Python: replay, the codec, workflows and graphs."""
    session.install("-e", ".[test,crypto]")
    core = ["tests/machine", "tests/journal", "tests/released"]
    core += [f"tests/workflows/test_{name}.py" for name in ("ambient", "engine", "tasks")]
    core += [f"tests/graph/test_{name}.py" for name in ("running", "state", "threads")]
    session.run("pytest", "-q", *PARALLEL, "-k", "not postgres and not redis", *core)


@nox.session(python=["3.12", "3.13", "3.14", NEWEST_PYTHON])
def pythons(session):
    """The whole suite on each later Python that is installed."""
    tests(session)


@nox.session
def trio(session):
    """The released journals on each supported trio, and the machine's tests on the oldest."""
    session.install("-e", ".[test]")
    for series in reversed(TRIO_SERIES):
        # Each trio comes with the newest anyio that supports it.
        session.install("anyio[trio]", f"trio=={series}.*")
        session.run("pytest", "-q", "tests/released", "-k", "plain")
    session.run("pytest", "-q", *PARALLEL, "tests/machine")


@nox.session(venv_backend="uv")
def lowest(session):
    """A smoke test with the lowest version of each dependency and extra that we allow."""
    session.install("--resolution", "lowest-direct", "-e", f".[{EXTRAS}]")
    # The SDK has to match the version of the API that is installed.
    tools = ["pytest", "pytest-trio", "pytest-timeout", "httpx", "opentelemetry-sdk==1.30.*"]
    session.install(*tools)
    session.run("pytest", "-q", "tests/packaging/check_lowest.py")
    # `.ci/run` gives this session an older SQLite than the others have.
    sqlite = [f"tests/stores/test_{name}.py" for name in ("sqlite_files", "conformance_claims")]
    session.run("pytest", "-q", "-k", "not postgres and not redis", *sqlite)


@nox.session
def package(session):
    """Install from a built wheel and from a git URL, and run a workflow outside the checkout."""
    session.install("build", "pytest", "pytest-timeout", "uv")
    session.run("pytest", "--noconftest", "tests/packaging/check_install.py")


@nox.session
def chaos(session):
    """Ten rounds of kills, freezes, outages, full disks and deploys, on each real store."""
    session.install("-e", EVERYTHING)
    pytest = ["pytest", "-s", "tests/fleet/test_chaos.py"]
    session.run(*pytest, *session.posargs, env={"CHAOS_ROUNDS": "10"})


@nox.session
def old_faults(session):
    """Take fixes out of tercet one at a time, and see the chaos test catch each fault."""
    session.install("-e", EVERYTHING)
    session.run("pytest", "-s", "tests/fleet/check_old_faults.py", *session.posargs)


@nox.session
def langgraph(session):
    """The same programs and random graphs on LangGraph and on tercet. $SEEDS sets how many."""
    session.install(
        "-e", ".[test,postgres,redis,crypto]", "langgraph==1.3.6", "langgraph-checkpoint-sqlite"
    )
    checks = [
        f"tests/compat/check_{name}.py"
        for name in ("api", "programs", "random_graphs", "half_moved", "import")
    ]
    session.run("pytest", "-q", *PARALLEL, *checks, *session.posargs)


@nox.session
def integrations(session):
    """Other libraries' agents against a scripted model. $KILL_EVERY=n makes it quicker."""
    session.install("-e", f".[test,{AGENT_EXTRAS}]", *AGENT_LIBRARIES, "mypy")
    checks = ["-o", "python_files=check_*.py", "tests/integrations"]
    session.run("pytest", "-q", *PARALLEL, *checks, *session.posargs)


@nox.session
def model(session):
    """Agents against a real small model, which it downloads. It needs llama.cpp's llama-server."""
    tools = ["gguf", "huggingface_hub", "safetensors"]
    session.install("-e", f".[test,{AGENT_EXTRAS}]", *AGENT_LIBRARIES, *tools)
    session.run("pytest", "-q", "-s", "tests/integrations/real_model.py", *session.posargs)


@nox.session
def programs(session):
    """Fifty times as many random programs and random spells of downtime as the suite tries."""
    session.install("-e", ".[test]")
    tests = ["tests/machine/test_random_programs.py", "tests/workflows/test_downtime.py"]
    session.run("pytest", "-q", "-n", "2", *tests, env={"TERCET_TEST_SCALE": "50"})


@nox.session
def simulation(session):
    """10,000 seeds of the whole engine in virtual time, with every kind of fault."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "tests.simulation", *session.posargs)


@nox.session
def soak(session):
    """100,000 runs through one engine on SQLite, with flat memory, threads and descriptors."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "tests.soak", *session.posargs)


@nox.session
def browsers(session):
    """The inspector's tests on every store, and its main paths in `firefox-esr`."""
    # Playwright 1.66 sends a command that Firefox 153 does not have.
    session.install("-e", EVERYTHING, "playwright==1.60.*")
    pytest = ["pytest", "-q", "tests/server/browser"]
    session.run(*pytest, env={"EVERY_STORE": "1"})
    session.run(*pytest, "-m", "every_store", env={"FIREFOX": "firefox-esr"})


@nox.session
def fuzz(session):
    """Damaged values, journals and exports, with many more cases than in CI."""
    session.install("-e", ".[test]")
    values, journals = "tests/journal/test_codec_damage.py", "tests/cli/test_damage.py"
    # The first takes a number of cases, and the second a factor.
    session.run("pytest", "-q", "--timeout=0", values, env={"TERCET_FUZZ": "300000"})
    session.run("pytest", "-q", journals, env={"TERCET_FUZZ": "20"})


@nox.session
def bench(session):
    """Measure tercet and its peers for a quarter of an hour, and write docs/performance.md."""
    peers = ["langgraph", "langgraph-checkpoint-sqlite", "dbos", "litgraph", "temporalio"]
    tools = ["pytest", "psutil", "playwright", "py-spy"]
    session.install("-e", ".[postgres,redis,server]", *tools, *peers)
    session.run("python", "-m", "tests.bench", *session.posargs)
