"""All calls to MPI. mpi4py is imported only when needed, so a serial run never initialises MPI."""

import functools
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.state import Array

if TYPE_CHECKING:
    from mpi4py import MPI

type MpiComm = MPI.Comm
ChunkSource = Callable[[str], Iterator[Any]]  # yields the chunks of the named array


@contextmanager
def open_communicator(comm: Any) -> Iterator["Communicator"]:
    """Yield a `Communicator` on a duplicate of `comm`, so that its messages cannot match the caller's."""
    duplicate = None if comm is None else comm.Dup()
    try:
        yield Communicator(duplicate)
    finally:
        if duplicate is not None:
            duplicate.Free()


class Communicator:
    """The ranks of the mpi4py communicator `comm`, or one process if it is None.

    The methods are collective, except `exchange_buffers` and `abort_all_ranks`: every rank must call them.
    """

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.size: int = 1 if comm is None else comm.Get_size()
        self.rank: int = 0 if comm is None else comm.Get_rank()

    def allgather[Value](self, value: Value) -> list[Value]:
        """Return every rank's `value`, in rank order."""
        return [value] if self.comm is None else self.comm.allgather(value)

    def alltoall[Value](self, send_items: Sequence[Value]) -> list[Value]:
        """Send item i of `send_items` to rank i, and return the item from each rank."""
        return list(send_items) if self.comm is None else self.comm.alltoall(send_items)

    def broadcast[Value](self, value: Value) -> Value:
        """Return the root rank's `value`."""
        return value if self.comm is None else self.comm.bcast(value)

    def allreduce_sum(self, values: Any) -> Any:
        """Return the elementwise sum of the array `values` over all ranks."""
        return self._allreduce_array(values, "SUM")

    def allreduce_max(self, values: Any) -> Any:
        """Return the elementwise maximum of the array `values` over all ranks."""
        return self._allreduce_array(values, "MAX")

    def _allreduce_array(self, values: Any, operation: str) -> Any:
        if self.comm is None:
            return values
        from mpi4py import MPI

        result = np.array(values)
        self.comm.Allreduce(MPI.IN_PLACE, result, getattr(MPI, operation))
        return result

    def exchange_buffers(self, send_buffers: Mapping[int, Array], sources: Iterable[int]) -> dict[int, Array]:
        """Send each float64 buffer to its rank, and return the buffer from each rank in `sources`."""
        if self.comm is None:
            return {}
        from mpi4py import MPI

        requests = [self.comm.Isend(buffer, rank) for rank, buffer in send_buffers.items()]
        status = MPI.Status()
        receive_buffers = {}
        for rank in sources:
            self.comm.Probe(rank, status=status)
            receive_buffers[rank] = np.empty(status.Get_count(MPI.DOUBLE))
            self.comm.Recv(receive_buffers[rank], rank)
        MPI.Request.Waitall(requests)
        return receive_buffers

    def abort_all_ranks(self, exit_status: int) -> None:
        """Terminate every rank of a parallel run with `exit_status`."""
        self.comm.Abort(exit_status)

    def compute_local_rank_fraction(self) -> float:
        """Return the fraction of the ranks that run on this host."""
        return self.allgather(socket.gethostname()).count(socket.gethostname()) / self.size

    def run_on_all_ranks[Value](self, function: Callable[[], Value]) -> Value:
        """Call `function` on every rank. An `EosError` on any rank is raised on all."""
        if self.size == 1:
            return function()
        message = None
        try:
            value = function()
        except EosError as error:
            message = str(error)
        if message := next(filter(None, self.allgather(message)), None):
            raise EosError(message)
        return value

    def run_on_root(self, function: Callable[[], object]) -> None:
        """Call `function` on the root rank while the others wait."""
        self.run_on_all_ranks(function if self.rank == 0 else lambda: None)

    def compute_on_root[Value](self, function: Callable[[], Value]) -> Value:
        """Call `function` on the root rank, and return its result on all."""
        result: Any = self.run_on_all_ranks(lambda: function() if self.rank == 0 else None)
        return self.broadcast(result)

    def stream_to_root(self, get_local_chunks: ChunkSource, function: Callable[[ChunkSource], None]) -> None:
        """Call `function` on the root rank, with a source of every rank's `get_local_chunks(name)`.

        Each chunk is sent on request, so the root rank holds one at a time and may stop early.
        """

        def fetch_chunks(name: str) -> Iterator[Any]:
            yield from get_local_chunks(name)
            for rank in range(1, self.size):
                while (chunk := self.comm.sendrecv(name, rank, source=rank)) is not None:
                    yield chunk

        def consume_chunks() -> None:
            try:
                function(fetch_chunks)
            finally:
                for rank in range(1, self.size):
                    self.comm.send(None, rank)

        def serve_chunks() -> None:
            get_iterator = functools.cache(get_local_chunks)
            while (name := self.comm.recv(source=0)) is not None:
                self.comm.send(next(get_iterator(name), None), 0)

        self.run_on_all_ranks(serve_chunks if self.rank else consume_chunks)


def get_world_communicator() -> Communicator:
    """Initialise MPI and return MPI_COMM_WORLD. Raises ImportError or RuntimeError if it is unavailable."""
    from mpi4py import MPI

    return Communicator(MPI.COMM_WORLD)


def get_mpi_vendor() -> str:
    """Return the name of the MPI library that mpi4py loaded."""
    from mpi4py import MPI

    return MPI.get_vendor()[0]


def get_private_communicator(comm: Any) -> Communicator:
    """Return a duplicate of `comm`, so that halo messages cannot match the caller's. One rank needs none.

    The duplicate is cached as an attribute of `comm`, and MPI frees it when `comm` is freed.
    """
    if comm is None or comm.Get_size() == 1:
        return Communicator()
    key = _create_attribute_key()
    if comm.Get_attr(key) is None:
        comm.Set_attr(key, comm.Dup())
    return Communicator(comm.Get_attr(key))


@functools.cache
def _create_attribute_key() -> int:
    from mpi4py import MPI

    return MPI.Comm.Create_keyval(delete_fn=lambda _comm, _key, duplicate: duplicate.Free())
