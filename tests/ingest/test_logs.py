"""Access logs in the layouts that servers write, from files and as messages."""

import random
import re

import orjson
import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from streamclust.errors import StreamclustError
from streamclust.ingest.decoders.access_log import AccessLogDecoder
from streamclust.ingest.mapping.bots import is_bot
from streamclust.ingest.messages import MessageReader
from streamclust.ingest.records import Ledger
from streamclust.settings import Settings
from tests.ingest.helpers import Message, iso, pairs, read_files, read_messages
from tests.ingest.test_fuzz import damaged

TIME = "02/Mar/2026:10:00:01 +0100"
END = f'[{TIME}] "GET /a?b HTTP/1.1" 200 5 "-" "Firefox/130"'
VISIT = [("192.0.2.1|Firefox/130", "GET /a")]
LINES = [
    *(
        f"{start} {END}"
        for start in [
            "192.0.2.1 - Ann Lee",
            "192.0.2.1 ident ann",
            "192.0.2.1:51234 - -",
            "::ffff:192.0.2.1 - -",
            "shop.example 192.0.2.1 - -",
            "198.51.100.7:443 192.0.2.1 - -",
            "192.0.2.1 shop.example -",
            "192.0.2.1,198.51.100.7, 10.0.0.9 - -",
            "unknown, 192.0.2.1 - -",
            "10.0.0.9 (192.0.2.1) - -",
            "- 192.0.2.1 - -",
            "Mar  2 09:00:01 198.51.100.7 nginx[12]: 192.0.2.1 - -",
            "web-1  | 192.0.2.1 - -",
            "2026-03-02T09:00:01.5Z stdout F 192.0.2.1 - -",
            "access.log.1:192.0.2.1 - -",
        ]
    ),
    f'192.0.2.1 - - {END} "-"',
    f'192.0.2.1 - - {END} "192.168.0.7"',
    f'192.0.2.1 - - {END} "shop.example" 0.004',
    f"192.0.2.1 - - {END} 90 0.004 [shop-80] [] 10.0.0.5:80 5 0.004 200 c0ffee",
    f'10.0.0.9 - - {END} "192.0.2.1:4000, 10.0.0.8"',
    '2026-03-02T09:00:01Z shop 192.0.2.1:4 10.0.0.5:80 0.1 0.1 0.1 200 200 0 5 "GET '
    'http://shop.example:80/a HTTP/1.1" "Firefox/130" - -',
    '[2026-03-02T09:00:01.000Z] "GET /a HTTP/2" 200 - 0 5 2 1 "192.0.2.1" "Firefox/130" "c0" '
    '"shop.example" "10.0.0.5:80"',
]
DESCRIBED = {
    "$time_local|$http_user_agent|$remote_addr|$request": f"{TIME}|Firefox/130|192.0.2.1|GET /a",
    '$http_x_forwarded_for $time_local $request_method $uri "$http_user_agent"': (
        f'192.0.2.1, 10.0.0.9 {TIME} GET /a "Firefox/130"'
    ),
    r"%D %{c}a %t \"%r\" %>s \"%{User-Agent}i\"": (
        f'17 192.0.2.1 [{TIME}] "GET /a HTTP/1.1" 200 "Firefox/130"'
    ),
    r"$msec\t$remote_addr\t$request\t$http_user_agent": (
        "1772442001.000\t192.0.2.1\tGET /a HTTP/1.1\tFirefox/130\tmore"
    ),
}


@pytest.mark.parametrize(
    ("line", "layout"), [*((line, None) for line in LINES), *((v, k) for k, v in DESCRIBED.items())]
)
def test_the_visitor_is_found(file, line, layout):
    settings = {"preset": "access-log", "log_format": layout}
    for events in (
        read_files(file(f"{line}\r\n", "log"), **settings)[0],
        read_messages([line.encode()], **settings)[0],
    ):
        assert pairs(events) == VISIT
        assert iso(events.times) == ["2026-03-02T09:00:01.000000Z"]


def test_addresses_of_version_6_and_names_stay_whole(file):
    starts = "2001:db8::1", "[2001:db8::1]:4000", "site:80 pc.example"
    path = file("".join(f"{start} - - {END}\n" for start in starts))
    keys = read_files(path, preset="access-log", key="remote_addr")[0].keys.to_list()
    assert keys == ["2001:db8::1", "2001:db8::1", "pc.example"]


def test_lines_may_end_in_a_carriage_return(file):
    assert pairs(read_files(file(f"{LINES[0]}\r" * 2), preset="access-log")[0]) == VISIT * 2


def test_trackers_keep_an_apps_routes():
    url = "https://app.example/#/orders/7"
    call = {"type": "page", "userId": "u", "properties": {"path": "/", "url": url}}
    view = {
        "user_id": "u",
        "event": "page_view",
        "page_urlpath": "/",
        "page_urlfragment": "/orders/7",
    }
    for preset, record in ("segment", call), ("snowplow", view):
        assert pairs(read_messages([record], preset=preset)[0]) == [("u", "/#/orders/:id")]


def test_a_last_field_may_hold_spaces(file):
    layout = {"log_format": "$key $item", "time": "none"}
    assert pairs(read_files(file("ann went home\n"), **layout)[0]) == [("ann", "went home")]


# The address of a request, its forwarded header, and its visitor.
REQUESTS = [
    ("203.0.113.1", "192.0.2.1", "192.0.2.1"),  # two visitors behind one of a CDN's servers
    ("203.0.113.1", "192.0.2.2", "192.0.2.2"),
    ("203.0.113.2", "192.0.2.1", "192.0.2.1"),  # and the first behind another
    ("203.0.113.2", "10.1.2.3, 192.0.2.2", "192.0.2.2"),
    ("10.0.0.9", "192.0.2.1, 203.0.113.1", "192.0.2.1"),
    ("10.0.0.9", "10.1.2.3", "10.1.2.3"),
    ("10.0.0.9", "-", "10.0.0.9"),
    ("10.0.0.9", "2001:db8::1", "2001:db8::1"),
    ("192.0.2.4", "192.168.0.7", "192.0.2.4"),
    *[("192.0.2.3", "-", "192.0.2.3")] * 20,  # most requests may bypass the CDN
    ("192.0.2.3", "198.51.100.1", "192.0.2.3"),
]


def as_line(near, far):
    return f'{near} - - {END} "{far}"'.encode()


def as_json(near, far):
    request = {"request_method": "GET", "request_uri": "/", "time_local": TIME}
    sender = {"remote_addr": near, "http_x_forwarded_for": far, "http_user_agent": "Firefox/130"}
    return orjson.dumps(request | sender)


@pytest.mark.parametrize("spelt", [as_line, as_json])
def test_visitors_behind_proxies_are_neither_merged_nor_split(file, spelt):
    bodies = [spelt(near, far) for near, far, _ in REQUESTS]
    expected = [f"{visitor}|Firefox/130" for *_, visitor in REQUESTS]
    path = file(b"\n".join(bodies).decode(), "log")
    assert read_files(path, preset="access-log")[0].keys.to_list() == expected
    assert read_messages(bodies, preset="access-log")[0].keys.to_list() == expected
    reader = MessageReader(Settings(preset="access-log"))
    singly = [reader.events([Message(body, 0)], Ledger()).keys.to_list()[0] for body in bodies]
    assert singly == expected


def test_a_visitors_fields_may_be_in_an_envelope_or_be_placeholders():
    inner = [orjson.loads(as_json(*each)) for each in (REQUESTS[0][:2], ("unknown", "-"))]
    settings = {"preset": "access-log", "envelope": "log", "placeholder": "unknown"}
    events, ledger, _ = read_messages([{"log": each} for each in inner], **settings)
    assert events.keys.to_list() == ["192.0.2.1|Firefox/130"]
    assert ledger.skipped == {"missing_key": 1}


def test_a_cdns_health_checks_do_not_hide_its_visitors():
    check = as_line("203.0.113.1", "-").replace(b"Firefox/130", b"Varnish/fastly")
    events, *_ = read_messages([check, as_line("203.0.113.1", "192.0.2.1")], preset="access-log")
    assert events.keys.to_list()[-1] == "192.0.2.1|Firefox/130"


@pytest.mark.parametrize("separator", " \t")
def test_w3c_fields_may_change_within_a_file(file, separator):
    text = (
        "#Version: 1.0\n#Fields: date time c-ip cs-method cs-uri-stem cs(User-Agent)\n"
        "2026-03-02 09:00:01 192.0.2.1 GET /a Firefox/130\n"
        "#Fields: date c-ip\n"
        "#Fields: cs(User-Agent) cs-uri-stem cs-method c-ip date time s-port\n#Date: today\n"
        "Firefox/130 /a GET 192.0.2.1 2026-03-02 09:00:02 443\n"
    )
    path = file(re.sub(r"(?m)^\w.*", lambda line: line[0].replace(" ", separator), text))
    events, source = read_files(path, preset="access-log", attributes="s-port")
    assert pairs(events) == VISIT * 2
    assert events.attributes["s-port"].to_list() == ["", "443"]
    assert source.ledger.skipped == {"blank": 5}


@pytest.mark.parametrize(
    "line",
    [
        f'192.0.2.1 - - [{TIME}] "GET /a HTTP/1.1" 200 5 "shop.example" "-" "Mozilla/5.0"',
        f'192.0.2.1 - - [{TIME}] "GET /a HTTP/1.1" 200 5 "Firefox/130"',
        "Mar 2 09:00:01 lb haproxy[1]: 192.0.2.1:4 [02/Mar/2026:09:00:01.000] in out/a 0/0 200 5",
    ],
)
def test_an_unknown_layout_is_not_guessed(file, line):
    with pytest.raises(StreamclustError, match=r"combined or common log format.*--log-format"):
        read_files(file(f"{line}\n" * 2), preset="access-log")


def test_a_bad_line_is_counted_with_its_number(file):
    good = f"192.0.2.1 - - {END}\n".encode()
    path = file(good + good.replace(b"/a", b"/\xe9") + good[:-9])
    assert read_files(path, preset="access-log")[1].skips() == [
        f"2 malformed (first: {path}, line 2): see --log-format and --encoding"
    ]


def test_the_kernel_reads_as_a_regular_expression_would():
    quoted = r'"((?:[^"\\]|\\.)*+)"'
    twin = re.compile(rf"(?>(.*?) \[)(?>(.*?)\] (?=\")){quoted} (\d[^ ]{{2}}) ([^ ]*+)", re.DOTALL)
    decoder = AccessLogDecoder('$a [$b] "$c" $status $body_bytes_sent')
    rng = random.Random(0)
    lines = [damaged(rng.choice(LINES).encode(), rng).rstrip() for _ in range(3000)]
    lines = [line for line in lines if line.isascii()]
    decoded = decoder.decode(lines)
    assert 100 < sum(decoded.flaws == 0) < len(lines)
    for line, flaw, document in zip(lines, decoded.flaws, decoded.documents, strict=True):
        found = twin.match(line.decode())
        assert bool(found) == (flaw == 0), line
        if found and b"\\" not in line:
            assert (
                tuple(
                    document.get(name, "") for name in ["a", "b", "c", "status", "body_bytes_sent"]
                )
                == found.groups()
            )


PHONE = "Mozilla/5.0 (Linux; Android 13; {}) AppleWebKit/537.36 Chrome/125 Mobile Safari/537.36 {}"


@pytest.mark.parametrize(
    "agent",
    [
        *(
            PHONE.format(model, "")
            for model in ["CUBOT", "Cubot KingKong", "ViewSonic", "Spider X"]
        ),
        *(PHONE.format("Pixel", app) for app in ["Viber/20", "MetaIAB Facebook", "Abbott/2.1"]),
        "okhttp/4.12.0",
        "Dalvik/2.1.0 (Linux; U; Android 13; CUBOT_X70)",
        "GoPay/3 CFNetwork/1490 Darwin/23",
        "snowplow/andr-6.0.0 android",
        "",
    ],
)
def test_people_are_no_bots(agent):
    assert not is_bot(agent)


def test_listed_and_declared_bots_are():
    assert all(map(is_bot, ["kube-probe/1.29", "NewBot/1.0", "facebookexternalhit/1.1"]))
    entries = [each for each in CRAWLER_USER_AGENTS_DATA if "http-library" not in each["tags"]]
    agents = [agent for entry in entries for agent in entry["instances"]]
    assert sum(map(is_bot, agents)) > 0.95 * len(agents)


def test_only_fetched_assets_are_dropped(file):
    requests = "GET /app.js.map", "GET /a.PNG?v=2", "POST /upload/a.png", "GET /world.map"
    path = file("".join(f"::1 - - {END.replace('GET /a?b', each)}\n" for each in requests))
    assert read_files(path, preset="access-log")[0].items.to_list() == list(requests[2:])
    pages = [{"type": "page", "userId": "u", "name": name} for name in ["/vue.js", "Saw /a.png"]]
    assert read_messages(pages, preset="segment")[0].size == 2
