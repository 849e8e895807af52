from tests.support.decoding import decoder, message


def test_junk_takes_no_place_from_a_wanted_asset_or_sensor():
    chosen = decoder(limits={"assets": 2, "sensors": 2, "tags": 4})
    chosen.reserve({"pump": ("flow",)}.get)
    chosen.decode([message(f"sensors/junk-{n}", {"x": 1, "y": 2}) for n in range(3)])
    decoded = chosen.decode([message("sensors/pump", {"a": 1, "b": 2, "c": 3, "flow": 4})])
    assert decoded.readings["pump"].sensors == ("a", "b", "flow")
