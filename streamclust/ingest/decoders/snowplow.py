"""Snowplow's enriched events as its pipeline writes them: 131 cells with tabs between.

A record has the names and values that Snowplow's analytics SDKs give it in JSON, so one preset
serves for both.
"""

import functools
import re
from collections.abc import Sequence

import numpy as np
import orjson

from streamclust.ingest.decoders.protocol import (
    MAX_BATCH_BYTES,
    Decoded,
    Document,
    Fields,
    selection_of,
)
from streamclust.ingest.records import FLAW

_NAMES = """
    app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id txn_id
    name_tracker v_tracker v_collector v_etl user_id user_ipaddress user_fingerprint domain_userid
    domain_sessionidx network_userid geo_country geo_region geo_city geo_zipcode geo_latitude
    geo_longitude geo_region_name ip_isp ip_organization ip_domain ip_netspeed page_url page_title
    page_referrer page_urlscheme page_urlhost page_urlport page_urlpath page_urlquery
    page_urlfragment refr_urlscheme refr_urlhost refr_urlport refr_urlpath refr_urlquery
    refr_urlfragment refr_medium refr_source refr_term mkt_medium mkt_source mkt_term mkt_content
    mkt_campaign contexts se_category se_action se_label se_property se_value unstruct_event
    tr_orderid tr_affiliation tr_total tr_tax tr_shipping tr_city tr_state tr_country ti_orderid
    ti_sku ti_name ti_category ti_price ti_quantity pp_xoffset_min pp_xoffset_max pp_yoffset_min
    pp_yoffset_max useragent br_name br_family br_version br_type br_renderengine br_lang
    br_features_pdf br_features_flash br_features_java br_features_director br_features_quicktime
    br_features_realplayer br_features_windowsmedia br_features_gears br_features_silverlight
    br_cookies br_colordepth br_viewwidth br_viewheight os_name os_family os_manufacturer
    os_timezone dvce_type dvce_ismobile dvce_screenwidth dvce_screenheight doc_charset doc_width
    doc_height tr_currency tr_total_base tr_tax_base tr_shipping_base ti_currency ti_price_base
    base_currency geo_timezone mkt_clickid mkt_network etl_tags dvce_sent_tstamp refr_domain_userid
    refr_device_tstamp derived_contexts domain_sessionid derived_tstamp event_vendor event_name
    event_format event_version event_fingerprint true_tstamp
"""
COLUMNS = {name: index for index, name in enumerate(_NAMES.split())}
# Cells of JSON that names its own schema, and what the names of their parts start with.
_DESCRIBED = {
    "contexts": "contexts_",
    "derived_contexts": "contexts_",
    "unstruct_event": "unstruct_event_",
}
_SCHEMA = re.compile(r"iglu:([^/]+)/([^/]+)/[^/]+/(\d+)-")


def is_snowplow(line: bytes) -> bool:
    return line.count(b"\t") == len(COLUMNS) - 1


class SnowplowDecoder:
    """Reads one enriched event from each body."""

    def decode(self, bodies: Sequence[bytes | None], fields: Fields = None) -> Decoded:
        layout, documents = _layout(fields), []
        flaws = np.zeros(len(bodies), np.int8)
        for row, body in enumerate(bodies):
            document = {}
            if not body or body.isspace():
                flaws[row] = FLAW["blank"]
            elif len(body) > MAX_BATCH_BYTES:
                flaws[row] = FLAW["oversized"]
            else:
                try:
                    document = layout.document(body.decode().rstrip("\r\n").split("\t"))
                except (ValueError, LookupError, TypeError):
                    flaws[row] = FLAW["malformed"]
            documents.append(document)
        return Decoded(documents, flaws)


class _Layout:
    """The cells that some fields need, by how each is read."""

    def __init__(self, fields: Fields) -> None:
        wanted = selection_of(fields) or dict.fromkeys([*COLUMNS, *_DESCRIBED.values()])
        self._plain = [name for name in COLUMNS if name in wanted and name not in _DESCRIBED]
        self._times = [name for name in self._plain if name.endswith("_tstamp")]
        switches = ("br_features_", "br_cookies", "dvce_ismobile")
        self._switches = [name for name in self._plain if name.startswith(switches)]
        self._described = [
            (COLUMNS[name], prefix)
            for name, prefix in _DESCRIBED.items()
            if any(each.startswith(prefix) for each in wanted)
        ]

    def document(self, cells: list[str]) -> Document:
        if len(cells) != len(COLUMNS):
            raise ValueError("a cell too many or too few")
        document: Document = {name: cell for name in self._plain if (cell := cells[COLUMNS[name]])}
        for name in self._times:
            if name in document:  # in UTC, whatever --timezone says
                document[name] = document[name].replace(" ", "T") + "Z"
        for name in self._switches:
            if name in document:
                document[name] = document[name] == "1"
        for index, prefix in self._described:
            if not cells[index]:
                continue
            inner = orjson.loads(cells[index])["data"]
            if prefix == "contexts_":
                for each in inner:
                    document.setdefault(_name(prefix, each["schema"]), []).append(each["data"])
            else:
                document[_name(prefix, inner["schema"])] = inner["data"]
        return document


_layout = functools.cache(_Layout)


@functools.lru_cache(1024)
def _name(prefix: str, schema: str) -> str:
    """iglu:com.acme/addToCart/jsonschema/1-0-2 is named com_acme_add_to_cart_1."""
    found = _SCHEMA.match(schema)
    if not found:
        raise ValueError("not the address of a schema")
    vendor, name, model = found.groups()
    words = re.sub(r"(?<=[^A-Z_])(?=[A-Z])", "_", name)
    return prefix + re.sub(r"[.-]", "_", f"{vendor}_{words}_{model}").lower()
