"""Writes the samples' data again: python sample_projects/generate. The same seed gives the same files."""

from pathlib import Path

import clickstream_data
import events_data
import shop_data
import warehouse_data

SAMPLES = Path(__file__).resolve().parent.parent

shop_data.write(SAMPLES / "shop" / "data")
clickstream_data.write(SAMPLES / "clickstream" / "data")
events_data.write(SAMPLES / "events" / "data")
warehouse_data.write(SAMPLES / "warehouse" / "data")
