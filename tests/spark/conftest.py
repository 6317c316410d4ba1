import pytest

from flowlets.engines.spark import cluster, launch
from flowlets.model.settings import SparkSettings

# Queries this small spend their time in compilers, so the JVM's slow one and Spark's own are off.
_QUICK = SparkSettings(
    master="local[2]",
    conf={
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.adaptive.enabled": False,
        "spark.sql.codegen.wholeStage": False,
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    },
)


@pytest.fixture(autouse=True)
def _one_spark(request, monkeypatch):
    """All tests share one JVM, whatever their project's settings are."""
    if request.node.get_closest_marker("spark"):
        monkeypatch.setattr(cluster, "new_session", lambda _: launch.new_session(_QUICK))
