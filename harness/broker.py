"""A throwaway Apache Kafka on loopback. `python -m harness.broker` runs one until stopped."""

import argparse
import base64
import fcntl
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from kafka.errors import KafkaError

from ringwatch.kafka_client import Unreachable, open_admin
from ringwatch.settings.kafka import KafkaSettings

POM = Path(__file__).with_name("kafka-pom.xml")
CACHE = Path(__file__).parents[1] / ".cache"
USER, PASSWORD = "watcher", "only-for-the-test-broker"
# A short life on a small machine: start quickly, and stay small.
JVM_FLAGS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 2**21,
    "log.cleaner.backoff.ms": 300,
    "log.index.size.max.bytes": 2**20,
    "num.io.threads": 2,
    "num.network.threads": 2,
    # A killed broker may register again only once its old session has run out.
    "broker.heartbeat.interval.ms": 300,
    "broker.session.timeout.ms": 4000,
}


class BrokerError(Exception):
    pass


def missing_programs(secure=False):
    needed = ["java", *["mvn"] * (not _jar_folder().exists()), *["openssl"] * secure]
    return [program for program in needed if not shutil.which(program)]


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


class Broker:
    """One combined broker and controller. `secure` adds SCRAM over TLS, and ACLs."""

    def __init__(self, folder, port=None, secure=False):
        self._folder = Path(folder)
        self._secure = secure
        self._process = None
        self._ports = free_ports(3)
        self._ports[0] = port or self._ports[0]
        self.address, self.secure_address, self._controller = (
            f"127.0.0.1:{port}" for port in self._ports
        )
        self.certificate = self._folder / "certificate.pem"
        self._config = self._folder / "server.properties"
        self._log = self._folder / "broker.log"

    def __enter__(self):
        try:
            self._format()
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._launch()
        self._await_answer()

    def _launch(self):
        try:
            socket.create_server(("127.0.0.1", self._ports[0])).close()
        except OSError as error:
            raise BrokerError(f"cannot listen on {self.address}: {error}") from None
        with self._log.open("ab") as log:
            command = _java("kafka.Kafka", self._config)
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def _await_answer(self):
        settings = KafkaSettings(brokers=self.address, connect_timeout=timedelta(seconds=0.3))
        deadline = time.monotonic() + 180
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(Unreachable):
                return open_admin(settings).close()
        raise BrokerError(f"Kafka did not start:\n{self._log.read_text()[-4000:]}")

    def stop(self, gently=False):
        """A kill loses nothing that Kafka has acknowledged: the operating system has it."""
        if self._process:
            self._process.send_signal(signal.SIGTERM if gently else signal.SIGKILL)
            self._process.wait()

    def restart(self, gently=False):
        self.stop(gently)
        self.start()

    @contextmanager
    def down(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def wait(self):
        self._process.wait()
        raise BrokerError(f"Kafka stopped by itself:\n{self._log.read_text()[-4000:]}")

    def _format(self, cluster=None, **overrides):
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{self._controller}"
        properties = PROPERTIES | {
            "log.dirs": self._folder / "data",
            "controller.quorum.bootstrap.servers": self._controller,
        }
        users = []
        if self._secure:
            listeners += f",SASL_SSL://{self.secure_address}"
            properties |= self._scram_over_tls()
            users = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
        properties |= {"listeners": listeners, "advertised.listeners": listeners} | overrides
        if cluster:  # its quorum is a fixed list of voters
            del properties["controller.quorum.bootstrap.servers"]
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        arguments = ["format", f"--cluster-id={cluster or _cluster_id()}", "-c", self._config]
        arguments += [] if cluster else ["--standalone"]
        _run(_java("kafka.tools.StorageTool", *arguments, *users))

    def _scram_over_tls(self):
        key = self._folder / "key.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        _run(["openssl", *request.split(), *names, "-keyout", key, "-out", self.certificate])
        key.write_text(key.read_text() + self.certificate.read_text())
        return {
            # A topic with no ACL is open to all. Clients of the plain listener may do anything.
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
        }


class Cluster:
    """Three brokers that keep three copies of everything, and so outlast the loss of any one."""

    def __init__(self, folder):
        folders = [Path(folder) / f"node-{number}" for number in (1, 2, 3)]
        for each in folders:
            each.mkdir()
        self.nodes = {number: Broker(each) for number, each in enumerate(folders, 1)}
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        cluster, nodes = _cluster_id(), self.nodes
        shared = {
            "controller.quorum.voters": ",".join(f"{n}@{b._controller}" for n, b in nodes.items()),
            "default.replication.factor": 3,
            "offsets.topic.replication.factor": 3,
            "min.insync.replicas": 2,
        }
        try:
            for number, node in nodes.items():
                node._format(cluster, **shared, **{"node.id": number})
            for node in nodes.values():
                node._launch()
            for node in nodes.values():
                node._await_answer()
            self._await(lambda admin: len(admin.describe_cluster()["brokers"]) == len(nodes))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            node.stop()

    @contextmanager
    def leader_down(self, topic):
        """Kill the leader of the topic's first partition, and enter once another has taken over."""
        (leader,) = self._await(lambda a: [p["leader_id"] for p in _partitions(a, [topic])[:1]])
        with self.nodes[leader].down():
            self._await(lambda a: all(p["leader_id"] not in (-1, leader) for p in _partitions(a)))
            yield
        self._await(lambda a: all(len(p["isr_nodes"]) == len(self.nodes) for p in _partitions(a)))

    def _await(self, question):
        settings, deadline = KafkaSettings(brokers=self.address), time.monotonic() + 180
        while time.monotonic() < deadline:
            with suppress(Unreachable, KafkaError), open_admin(settings) as admin:
                if answer := question(admin):
                    return answer
            time.sleep(0.2)
        raise BrokerError("the cluster did not settle")


def _partitions(admin, topics=None):
    return [part for topic in admin.describe_topics(topics) for part in topic["partitions"]]


def _cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _jar_folder():
    return CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"


def _java(*arguments):
    jars = _jar_folder()
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            print("Fetching Apache Kafka with Maven...", file=sys.stderr)
            partial = jars.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            _run(["mvn", "--batch-mode", "--quiet", "--file", POM, *goal])
            partial.rename(jars)
    return ["java", *JVM_FLAGS, "-cp", f"{jars}/*", *arguments]


def _run(command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise BrokerError(f"{command[0]} failed:\n{done.stdout[-4000:]}")


def main():
    parser = argparse.ArgumentParser(description="Run a throwaway Apache Kafka on 127.0.0.1.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if missing := missing_programs():
        sys.exit(f"Kafka needs Java 17 or later, and Maven. Not found: {', '.join(missing)}")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(folder, port) as broker:
            print(f"Kafka is ready on {broker.address}. Ctrl-C stops it and deletes its data.")
            sys.stdout.flush()
            broker.wait()
    except BrokerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
