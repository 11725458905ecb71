"""A LangGraph checkpointer that holds one conversation as JSON, for the ledger to store."""

import base64
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from sayso.core.base import JsonObject


class Saver(BaseCheckpointSaver[int]):
    """Keeps the latest checkpoint of the graph and of each sub-graph, with its pending writes.

    A `DeltaChannel` is rebuilt from the writes of earlier checkpoints, so those are kept for it.
    """

    def __init__(self, saved: JsonObject, serde: SerializerProtocol | None) -> None:
        super().__init__(serde=serde)
        self._saved = {name: [*each["earlier"], each["latest"]] for name, each in saved.items()}
        """The checkpoints of each namespace, oldest first."""

    def saved(self, open_tasks: Collection[str]) -> JsonObject:
        """Return the checkpoints, without those of sub-graphs whose tasks have ended."""
        for namespace in list(self._saved):
            if ":" in namespace and not any(task in namespace for task in open_tasks):
                del self._saved[namespace]
        return {
            namespace: {"earlier": earlier, "latest": latest | {"writes": dict(latest["writes"])}}
            for namespace, (*earlier, latest) in self._saved.items()
        }

    def drop(self, channels: Collection[str]) -> None:
        """Empty some channels of the graph itself."""
        for latest in self._saved.get("", [])[-1:]:
            latest["values"] = {k: v for k, v in latest["values"].items() if k not in channels}

    def encoded(self, value: Any) -> Any:
        """Write a list item by item, so that the ledger can store only the items that are new."""
        if type(value) is list:
            return list(map(self.encoded, value))
        kind, data = self.serde.dumps_typed(value)
        return f"{kind} {base64.b64encode(data).decode()}"

    def decoded(self, saved: Any) -> Any:
        if isinstance(saved, list):
            return list(map(self.decoded, saved))
        kind, _, data = saved.partition(" ")
        return self.serde.loads_typed((kind, base64.b64decode(data)))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if (found := self._find(config)) is None:
            return None
        checkpoint = self.decoded(found["checkpoint"])
        checkpoint["channel_values"] = {k: self.decoded(v) for k, v in found["values"].items()}
        writes = sorted(found["writes"].values(), key=lambda w: writes_sort_key(*w[:3]))
        return CheckpointTuple(
            _at(config, found["id"]),
            checkpoint,
            self.decoded(found["metadata"]),
            found["parent"] and _at(config, found["parent"]),
            [(task, channel, self.decoded(value)) for _, task, _, channel, value in writes],
        )

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        earlier, values = self._saved.get(_namespace(config), []), checkpoint["channel_values"]
        same = earlier[-1]["values"] if earlier else {}
        new: JsonObject = {
            "id": checkpoint["id"],
            "parent": config["configurable"].get("checkpoint_id"),
            "checkpoint": self.encoded({**checkpoint, "channel_values": {}}),
            "metadata": self.encoded(metadata),
            "values": {
                name: same[name] if name in same and name not in new_versions else self.encoded(v)
                for name, v in values.items()
            },
            "writes": {},
        }
        needed = metadata.get("counters_since_delta_snapshot", {}).keys()
        kept = [_with_only(each, needed) for each in earlier] if needed else []
        self._saved[_namespace(config)] = [*kept, new]
        return _at(config, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        found = self._find(config)
        for place, (channel, value) in enumerate(writes if found else ()):
            assert found
            key = f"{task_id} {(index := WRITES_IDX_MAP.get(channel, place))}"
            if index < 0 or key not in found["writes"]:
                found["writes"][key] = [task_path, task_id, index, channel, self.encoded(value)]

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self.put(*args, **kwargs)

    async def aput_writes(self, *args: Any, **kwargs: Any) -> None:
        self.put_writes(*args, **kwargs)

    def _find(self, config: RunnableConfig) -> JsonObject | None:
        wanted = config["configurable"].get("checkpoint_id")
        checkpoints = reversed(self._saved.get(_namespace(config), []))
        return next((each for each in checkpoints if wanted in (None, each["id"])), None)


def _with_only(checkpoint: JsonObject, channels: Collection[str]) -> JsonObject:
    values = {name: value for name, value in checkpoint["values"].items() if name in channels}
    writes = {key: write for key, write in checkpoint["writes"].items() if write[3] in channels}
    return checkpoint | {"values": values, "writes": writes}


def _namespace(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def _at(config: RunnableConfig, id: str) -> RunnableConfig:
    where = {"thread_id": config["configurable"]["thread_id"], "checkpoint_ns": _namespace(config)}
    return {"configurable": {**where, "checkpoint_id": id}}
