"""The servers of the benchmark, with their options and innocent seeds."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Server:
    # The first word is a path below the folder that the packages are unpacked in.
    command: str
    connect: str
    dialogues: list[list[bytes]]
    files: dict[str, str] = field(default_factory=dict)


def lines(*dialogues: str) -> list[list[bytes]]:
    return [[f"{message}\r\n".encode() for message in dialogue.split("|")] for dialogue in dialogues]


def query(name: str, kind: int) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return bytes.fromhex("1234 0100 0001 0000 0000 0000") + labels + bytes([0, 0, kind, 0, 1])


def packet(kind: int, *pieces: str | bytes) -> bytes:
    body = b"".join(bytes([0, len(one)]) + one.encode() if isinstance(one, str) else one for one in pieces)
    return bytes([kind, len(body)]) + body


GREETING = packet(0x10, "MQTT", b"\x04\x02\x00\x3c", "reader")
SERVERS = {
    "small": Server("dialogue_server tcp 8000 pool", "8000", [[b"login\n", b"use x\n", b"avg 10 5\n"]]),
    "dnsmasq": Server(
        "usr/sbin/dnsmasq -d -C dnsmasq.conf",
        "udp:5353",
        [[query("host.test", 1), query("note.test", 16), query("1.0.0.10.in-addr.arpa", 12)]],
        {"dnsmasq.conf": "port=5353\nno-resolv\nno-hosts\nhost-record=host.test,10.0.0.1\ntxt-record=note.test,hi\n"},
    ),
    "lighttpd": Server(
        "usr/sbin/lighttpd -D -f lighttpd.conf",
        "8080",
        lines(
            "GET /a.txt HTTP/1.1\r\nHost: a\r\n|GET /a.txt HTTP/1.1\r\nHost: a\r\nRange: bytes=1-3\r\n"
            "|POST /a.txt?q=1 HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nu=x"
        ),
        {
            "lighttpd.conf": "server.document-root = var.CWD\nserver.port = 8080\nserver.max-fds = 512\n",
            "a.txt": "hello\n",
        },
    ),
    "memcached": Server(
        "usr/bin/memcached -u root -t 2 -c 200 -l 127.0.0.1 -p 11211",
        "11211",
        lines("set a 0 0 2\r\n10|incr a 5|get a|delete a", "add b 1 60 5\r\nhello|gets b|stats"),
    ),
    "mosquitto": Server(
        "usr/sbin/mosquitto -c mosquitto.conf",
        "1883",
        [[GREETING, packet(0x82, b"\x00\x01", "a/#", b"\x00"), packet(0x30, "a/b", b"hello"), packet(0xE0)]],
        {"mosquitto.conf": "listener 1883 127.0.0.1\nallow_anonymous true\nuser root\nlog_dest none\n"},
    ),
    "redis": Server(
        "usr/bin/redis-server redis.conf",
        "6379",
        lines(
            "SET a 10|INCR a|GET a",
            "RPUSH b x y|LRANGE b 0 -1|DEL b",
            "ACL SETUSER bob on %R~cache:* +get|ACL GETUSER bob",
        ),
        {"redis.conf": 'bind 127.0.0.1\nsave ""\nmaxclients 100\n'},
    ),
}
