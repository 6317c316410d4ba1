"""Starts Spark, or connects to it. One JVM serves the whole process, and nothing of it reaches the terminal."""

from __future__ import annotations

import atexit
import logging
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from flowlets.model.errors import FlowletsError, Location
from flowlets.model.settings import SparkSettings

SparkSession = Any  # pyspark is an extra

_SETTINGS = Location("flowlets.toml")
_PATIENCE = 5  # seconds for a cluster to answer
_LEAST_JAVA = 17
_SECRET = re.compile("secret|password|token|key", re.IGNORECASE)

_lock = threading.Lock()
_started: dict[str, SparkSession] = {}  # by the settings that it was started with


def new_session(settings: SparkSettings) -> SparkSession:
    """A session with views and settings of its own. It must be called off the main thread, or Spark takes Ctrl+C."""
    if not find_spec("pyspark"):
        raise FlowletsError("the Spark engine is not installed", "pip install 'flowlets[spark]'; it needs Java 17")
    _require_reachable(settings.remote or settings.master or "")
    conf = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.conf.items()}
    if settings.remote:
        return _connect(settings.remote, conf)
    with _lock:
        key = settings.model_dump_json()
        if key not in _started:
            _require_java()
            if _started:
                raise FlowletsError("Spark is running with other [spark] settings", "start flowlets again", _SETTINGS)
            _started[key] = _start(settings, conf)
        return _started[key].newSession()


def _connect(remote: str, conf: Mapping[str, str]) -> SparkSession:
    if missing := [name for name in ("grpc", "grpc_status", "pandas", "pyarrow") if not find_spec(name)]:
        raise FlowletsError(f"Spark Connect needs {', '.join(missing)}", "pip install 'pyspark[connect]'")
    from pyspark.sql.connect.session import SparkSession as Connect

    _silence_logs()
    return Connect.builder.remote(remote).config(map=dict(conf)).create()


def _require_reachable(address: str) -> None:
    """Spark itself would keep trying for minutes. What follows the host may be a token, and is never shown."""
    if not (found := re.match(r"(spark|sc)://([^/;]+)", address)):
        return
    for place in found[2].split(","):
        host, _, port = place.rpartition(":") if re.search(r":\d+$", place) else (place, "", "")
        try:
            usual = 7077 if found[1] == "spark" else 15002
            socket.create_connection((host.strip("[]"), int(port or usual)), _PATIENCE).close()
            return
        except (OSError, OverflowError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
    fix = f"check that the cluster is up, and {'master' if found[1] == 'spark' else 'remote'} under [spark]"
    raise FlowletsError(f"cannot reach Spark at {found[0]}: {reason}", fix, _SETTINGS)


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    fix = f"install Java {_LEAST_JAVA} or 21, and put it on PATH or set JAVA_HOME to it"
    if not (java := shutil.which(os.path.join(home, "bin", "java") if home else "java")):
        raise FlowletsError(
            f"Spark needs Java, and there is none {f'in JAVA_HOME ({home})' if home else 'on PATH'}", fix
        )
    said = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", check=False).stderr
    if (version := re.search(r'version "(?:1\.)?(\d+)', said)) and int(version[1]) < _LEAST_JAVA:
        raise FlowletsError(f"Spark needs Java {_LEAST_JAVA} or later, and {java} is Java {version[1]}", fix)


def _start(settings: SparkSettings, conf: Mapping[str, str]) -> SparkSession:
    from py4j.protocol import Py4JError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
    from pyspark.java_gateway import launch_gateway
    from pyspark.sql import SparkSession as Classic

    _silence_logs()
    folder = Path(tempfile.mkdtemp(prefix="flowlets-spark-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    entries = list((_defaults(settings, folder) | dict(conf)).items())
    public = [(key, value) for key, value in entries if not _SECRET.search(key)]  # anyone can read a command line
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if settings.is_local:
        os.environ["SPARK_LOCAL_IP"] = os.environ["SPARK_LOCAL_HOSTNAME"] = "127.0.0.1"
    if (settings.master or "").startswith("local-cluster"):
        _house_workers(folder)
    with open(folder / "log", "wb") as log:
        try:
            gateway = launch_gateway(SparkConf(False).setAll(public), {"stdout": log, "stderr": log, "cwd": folder})
            atexit.register(_stop, gateway.proc)
            context = SparkContext(conf=SparkConf(False).setAll(entries), gateway=gateway)
        except (PySparkException, Py4JError) as error:
            said = f"{error}\n{(folder / 'log').read_text(errors='replace')}"
            reason = re.search(r"(?:Exception|Error)(?: occurred during \w+ of VM\n|: (?!A JNI))(.+)|Invalid .+", said)
            cause = f"Spark did not start: {(reason[1] or reason[0]) if reason else said.strip()[-200:]}"
            raise FlowletsError(cause, "check master and conf under [spark]", _SETTINGS) from None
    return Classic(context)


def _silence_logs() -> None:
    from pyspark.logger import PySparkLogger

    for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(logger).disabled = True
    warnings.filterwarnings("ignore", module="pyspark")
    logging.getLogger("py4j").setLevel(logging.CRITICAL)


def _defaults(settings: SparkSettings, folder: Path) -> dict[str, str]:
    defaults = {
        "spark.app.name": "flowlets",
        "spark.master": settings.master or "local[*]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.warehouse.dir": (folder / "warehouse").as_uri(),
        "spark.sql.artifact.isolation.enabled": "false",  # or each run compiles the same code again
        "spark.driver.defaultJavaOptions": "-Xss16m",  # for long chains of ops
    }
    if not settings.is_local:
        return defaults
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return defaults | {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{max(memory // 4 >> 20, 1024)}m",
        "spark.authenticate": "true",  # other people log in to this machine
        "spark.authenticate.secret": secrets.token_hex(32),
        "spark.local.dir": str(folder),
        "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
    }


def _house_workers(folder: Path) -> None:
    """The workers of a local cluster need these two variables, and make their own folders in SPARK_HOME."""
    from pyspark.find_spark_home import _find_spark_home

    installed, home = Path(_find_spark_home()), folder / "home"
    home.mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(installed / part)
    os.environ["SPARK_HOME"] = str(home)
    os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Its shutdown hooks release the cluster."""
    logging.disable()  # py4j may still be letting go of objects, and would report that the JVM is gone
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_PATIENCE)
    process.kill()
