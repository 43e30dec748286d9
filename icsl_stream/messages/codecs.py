"""Reads a deployment's input records and writes its predictions, as its settings describe them.

Reading has two steps. The router calls `translate` on each record that is not plain JSON in our own
format, and the translation travels on with the record. The processor later calls `decode` to make
events, labels and commands. A record therefore keeps its meaning when it is read again, even if the
settings or the Schema Registry have changed since.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from msgspec.json import encode

from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.errors import BadRecordError
from icsl_stream.features.reader import feature_reader
from icsl_stream.messages.commands import Command, decode_command
from icsl_stream.messages.headers import header_filter, last_header
from icsl_stream.messages.inputs import (
    Event,
    Label,
    Source,
    Translation,
    decode_event,
    decode_label,
    decode_translated,
    translate_own,
)
from icsl_stream.messages.mapping import RecordMapping, read_object
from icsl_stream.messages.outputs import ORIGIN, DeadLetter, Prediction
from icsl_stream.messages.parsing import MAGIC_BYTE
from icsl_stream.settings.topics import TopicSettings

if TYPE_CHECKING:
    from icsl_stream.messages.registry.client import Registry


class Codecs:
    """The readers and the writer for all topics of one deployment."""

    def __init__(self, settings: TopicSettings, registry_client: Any = None) -> None:
        """A `registry_client` stands in for the one that the settings describe."""
        self.passed_headers = header_filter(settings.predictions.headers)
        self._settings = settings
        self._reader = feature_reader(settings)
        self._commands_topic = settings.own_topic("commands")
        self._resent_topic = settings.own_topic("resent")
        self._users_topics = {*settings.events.topic, *settings.labels.topic}
        self.registry: Registry | None = None
        self.unframe = None
        if settings.registry.url:  # the imports take a third of a second
            from icsl_stream.messages.registry import client, reader

            self.registry = client.Registry(settings.registry, registry_client)
            self.unframe = reader.RegistryDeserializer(self.registry).read
        self._translators: dict[str, Callable[[Source], Translation | None]] = {}
        for name, table, is_label in (
            ("features", settings.events, False),
            ("labels", settings.labels, True),
        ):
            mapping = RecordMapping(settings, self.unframe, is_label=is_label)
            self._translators |= dict.fromkeys(table.topic, mapping.translate)
            self._translators[settings.own_topic(name)] = partial(
                self._translate_own_format, is_label
            )

    @cached_property
    def write_prediction(self) -> Callable[[Prediction], bytes]:
        """The function that encodes a prediction. For a schema, it asks the registry once."""
        if not self.registry or self._settings.predictions.format == "json":
            return encode
        from icsl_stream.messages.registry.writer import prediction_writer

        return prediction_writer(self.registry, self._settings)

    def translate(self, topic: str, sources: list[Source]) -> list[Source]:
        """Give a translation to each of a topic's records that needs one.

        Returns the records without the tombstones and deletes of a user's topic, which are neither
        events nor labels. A record that cannot be read keeps the reason in its translation, and
        becomes a dead letter when it is decoded.
        """
        if topic in self._users_topics:
            to_translate = sources = [source for source in sources if source.value is not None]
        elif topic == self._resent_topic:
            to_translate = sources
        elif self.registry and topic != self._commands_topic:
            to_translate = [
                each for each in sources if each.value and each.value.startswith(MAGIC_BYTE)
            ]
        else:
            return sources
        translate = self._translators.get(topic, self._translate_resent)
        for source in to_translate:
            try:
                source.translation = translate(source)
            except BadRecordError as error:
                problem = str(error).encode(errors="replace").decode()  # it may quote a schema
                source.translation = Translation(DEFAULT_STREAM, "", problem=problem)
        return (
            [each for each in sources if each.translation] if to_translate is sources else sources
        )

    def decode(
        self, sources: Iterable[Source], labels_topic: str, refused: list[DeadLetter]
    ) -> Iterator[Event | Label | Command]:
        """Yield the event, label or command in each record, and add bad records to `refused`.

        `labels_topic` is the name that our own labels topic had when the records were routed.
        """
        reader = self._reader
        for source in sources:
            record: Event | Label | Command
            try:
                if source.translation:
                    record = decode_translated(source, source.translation, reader)
                elif source.topic == labels_topic:
                    record = decode_label(source)
                elif source.topic == self._commands_topic:
                    record = decode_command(source, reader)
                else:
                    record = decode_event(source, reader)
            except BadRecordError as error:
                refused.append(DeadLetter(source, str(error)))
                continue
            yield record

    def _translate_own_format(self, is_label: bool, source: Source) -> Translation:
        return translate_own(read_object(source.value, self.unframe), is_label=is_label)

    def _translate_resent(self, source: Source) -> Translation | None:
        """Translates a dead letter that was sent again, by the rules of its original topic."""
        origin = (last_header(source.headers, ORIGIN) or b"").decode(errors="replace")
        if origin not in self._translators:
            raise BadRecordError(f"it came from {origin[:249]!r}, which the settings do not name")
        return self._translators[origin](source)
