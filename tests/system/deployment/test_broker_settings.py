import pytest

from tests.support.broker import SHIPPED, Broker, wait_for

USERS = {"forefault": "one", "gateway": "two", "viewer": "three"}


def test_the_acl_lets_no_gateway_forge_an_alert_and_no_daemon_write_to_the_plant(tmp_path):
    with (
        Broker(tmp_path, users=USERS, acl=(SHIPPED / "acl").read_text()) as broker,
        broker.subscriber("#", user="forefault") as daemon,
        broker.subscriber("#", user="viewer") as viewer,
    ):
        for user in ("viewer", "gateway", "forefault"):
            broker.publish(
                [(topic, user) for topic in ("sensors/p", "spBv1.0/g/DCMD/n", "forefault/p/alert")], user=user
            )
        wait_for("the last message", lambda: all(b"forefault" in heard.payloads("alert") for heard in (daemon, viewer)))
    alert = ("forefault/p/alert", b"forefault")
    assert [(m.topic, m.payload) for m in daemon] == [
        ("sensors/p", b"gateway"),
        ("spBv1.0/g/DCMD/n", b"gateway"),
        alert,
    ]
    assert [(m.topic, m.payload) for m in viewer] == [alert]


@pytest.mark.parametrize(("shipped", "all_kept"), [(True, True), (False, False)])
def test_the_queue_for_an_absent_client_holds_more_than_the_default(tmp_path, shipped, all_kept):
    sent, heard = 1500, []
    with Broker(tmp_path, shipped=shipped, extra="" if shipped else "persistence true") as broker:
        with broker.client("absent", clean=False) as client:
            subscribed = []
            client.on_subscribe = lambda *_: subscribed.append(True)
            client.subscribe("sensors/#", 1)
            wait_for("the subscription", lambda: subscribed)
        broker.publish([("sensors/p", str(number)) for number in range(sent)])
        broker.stop()
        broker.start()
        with broker.client("absent", clean=False, on_message=lambda _c, _u, message: heard.append(message.topic)):
            wait_for("the queue to have room", lambda: len(heard) >= 500)
            broker.publish([("sensors/end", "")])
            wait_for("the end of the queue", lambda: "sensors/end" in heard)
    assert (heard.count("sensors/p") == sent) is all_kept


def test_no_password_crosses_the_network_in_the_clear():
    listeners = (SHIPPED / "access.conf").read_text().split("\nlistener ")[1:]
    assert len(listeners) == 2
    assert all("\ncertfile " in one or one.split("\n")[0].endswith(" 127.0.0.1") for one in listeners)
