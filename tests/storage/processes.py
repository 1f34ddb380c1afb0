"""Running parts of a test in other processes."""

import multiprocessing
import os
import signal
import traceback

FORK = multiprocessing.get_context("fork")
PATIENCE = 40


class Child:
    """Runs a function in a forked process, which `with` makes sure has ended."""

    def __init__(self, function, *arguments):
        self._answers, sender = FORK.Pipe(duplex=False)

        def run():
            try:
                sender.send((True, function(*arguments)))
            except BaseException:
                sender.send((False, traceback.format_exc()))

        self.process = FORK.Process(target=run)
        self.process.start()
        sender.close()

    def result(self):
        assert self._answers.poll(PATIENCE), "the child hangs"
        succeeded, value = self._answers.recv()
        assert succeeded, value
        self.process.join(PATIENCE)
        assert self.process.exitcode == 0
        return value

    def kill(self):
        self.process.kill()
        self.process.join()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()


def in_child(function, *arguments):
    with Child(function, *arguments) as child:
        return child.result()


def die():
    """Ends this process as a crash would."""
    os.kill(os.getpid(), signal.SIGKILL)


def wait_for(event):
    assert event.wait(PATIENCE), "the other process never got there"
