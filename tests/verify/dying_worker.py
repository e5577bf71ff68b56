"""A program whose worker dies halfway through sending an answer."""

import os
import signal
import sys
import threading

from anet_cli.verify.workers import Workers


def answer_and_die(parent):
    def die():
        os.kill(parent, signal.SIGCONT)
        os._exit(1)

    os.kill(parent, signal.SIGSTOP)  # so that the answer is stuck in the pipe
    threading.Timer(0.5, die).start()
    return bytes(50_000_000)


if __name__ == "__main__":
    try:
        with Workers(2) as workers:
            workers.submit(answer_and_die, os.getpid()).result()
    except OSError as error:
        sys.exit(str(error))
