"""What docs/deployment.md says of the Kafka source and sink."""

import json
import sys
import time
from datetime import UTC, datetime

from tests.engine import topics
from tests.engine.services import KAFKA, wait_for

JOB = f"""
import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from beam_robust import LearnPerKey
from beam_robust.streams import ReadJsonFromKafka, WriteJsonToKafka
from river_ext import RobustLinearRegression

with beam.Pipeline(options=PipelineOptions(streaming=True)) as pipeline:
    rows = (pipeline | ReadJsonFromKafka("{KAFKA}", "patchy", start="latest")).rows
    rows | "Echo" >> WriteJsonToKafka("{KAFKA}", "patchy.read")
    learn = LearnPerKey(RobustLinearRegression(), target="y", features=[])
    fleet = rows | beam.WithKeys("k") | learn
    fleet.predictions | WriteJsonToKafka("{KAFKA}", "patchy.predictions")
"""


def test_old_records_are_skipped_and_results_wait_until_every_partition_has_spoken(flink):
    topics.create("patchy", "patchy.read", "patchy.predictions")
    read, predictions = (topics.Reader(f"patchy.{n}").records for n in ("read", "predictions"))
    producer = topics.producer()

    def send(y, partition):
        producer.produce("patchy", json.dumps({"y": y}), partition=partition)
        producer.flush()

    send(-1, 0)
    with flink.job("patchy", sys.executable, "-c", JOB, "--checkpointing_interval=1000") as job:
        job.wait_for_checkpoint()
        send(1, 0)
        wait_for(read, "the row to be read")
        time.sleep(10)
        assert predictions() == []
        send(2, 1)
        wait_for(lambda: len(predictions()) == 2, "the predictions")
    assert [each["target"] for each in predictions()] == [1, 2]


def submit(flink, name, *options):
    command = [sys.executable, "-m", "tests.engine.source_jobs", name, *options]
    return flink.job(name, *command, "--checkpointing_interval=1000", "--max_bundle_time_mills=100")


def send(producer, topic, partition, y, stamp=0):
    message = json.dumps({"k": "a", "y": y})
    producer.produce(topic, message, partition=partition, timestamp=int(1000 * stamp))


def targets(topic):
    records = topics.Reader(topic).records
    return lambda: sorted(record["target"] for record in records())


def test_a_new_job_goes_on_from_a_drained_ones_offsets_and_reads_an_added_partition(flink):
    topics.create("drained", "drained.out")
    learned, producer, now = targets("drained.out"), topics.producer(), time.time()
    for partition in (0, 1):
        send(producer, "drained", partition, -1, now - 120)
        send(producer, "drained", partition, partition, now - 30)
    producer.flush()
    since = datetime.fromtimestamp(now - 60, UTC).isoformat()
    with submit(flink, "drained", f"--since={since}") as job:
        wait_for(lambda: len(learned()) >= 2, "the rows since the start")
        assert job.checkpoint_storage() == "FileSystemCheckpointStorage"
        topics.add_partition("drained")
        producer = topics.producer()
        for partition in (2, 0, 1):
            send(producer, "drained", partition, 10 + partition)
            producer.flush()
        wait_for(lambda: len(learned()) >= 4, "the rows of the first partitions")
        job.drain()
    assert learned() == [0, 1, 10, 11]

    for partition in (0, 1):
        send(producer, "drained", partition, 20 + partition)
    producer.flush()
    with submit(flink, "drained") as job:
        wait_for(lambda: len(learned()) >= 7, "the rows since the drain")
        job.wait_for_checkpoint()
    assert learned() == [0, 1, 10, 11, 12, 20, 21]


def test_a_partition_that_ends_in_a_commit_holds_the_watermark_until_it_gets_more(flink):
    topics.create("committed", "committed.out", timestamps="LogAppendTime")
    learned, producer = targets("committed.out"), topics.producer({"transactional.id": "tests"})
    producer.init_transactions()

    def commit(y):
        producer.begin_transaction()
        send(producer, "committed", 0, y)
        producer.commit_transaction()

    commit(1)
    time.sleep(3)
    commit(2)
    with submit(flink, "committed"):
        wait_for(learned, "the first row")
        time.sleep(10)
        assert learned() == [1]
        commit(3)
        wait_for(lambda: learned() == [1, 2], "the second row")


def test_windows_count_each_row_of_a_backlog_that_follows_a_record_stamped_ahead(flink):
    topics.create("ahead", "ahead.out")
    counts, producer, now = topics.Reader("ahead.out").records, topics.producer(), time.time()

    def send_all(rows):
        for y in rows:
            send(producer, "ahead", y % 2, y, now + 7200 if y < 2 else now - 40_000 + y)
        producer.flush()

    send_all(range(20))
    with submit(flink, "ahead") as job:
        # The first bundles are too small to show a backlog, as they are while a worker starts.
        for _ in range(2):
            job.wait_for_checkpoint()
        send_all(range(20, 30_000))
        wait_for(lambda: sum(each["value"] for each in counts()) == 29_998, "every old window", 120)


def test_a_record_over_kafkas_limit_is_a_dead_letter_and_the_job_goes_on(flink):
    topics.create("large", "large.out", "large.unsent")
    sent, unsent = (topics.Reader(f"large.{name}").records for name in ("out", "unsent"))
    largest = 2**20 - 128 - len('a{"key":"a","value":""}')
    producer = topics.producer()
    for size in (2**21, largest + 1, largest, 1):
        send(producer, "large", 0, size)
    producer.flush()
    with submit(flink, "large") as job:
        wait_for(lambda: job.check_never_failed() or len(sent() + unsent()) == 4, "the records")
    assert sorted(len(record["value"]) for record in sent()) == [1, largest]
    assert ["over the limit" in letter["reason"] for letter in unsent()] == [True, True]
