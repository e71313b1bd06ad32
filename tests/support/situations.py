"""The rights with which a trial may find itself: a prefix for the command, and whyoom's options."""

import os

from bench import WHYOOM

AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
# The kernel allows one more user namespace, and becoming an ordinary user takes it.
ONE_MORE = ["unshare", "--map-root-user", "sh", "-c", 'echo 1 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
AS_ROOT = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
SITUATIONS = {
    "as root, overlay": (AS_ROOT, ["--sandbox", "overlay"]),
    "as root, copy": (AS_ROOT, ["--sandbox", "copy"]),
    "as a user, with namespaces": (AS_A_USER, ["--sandbox", "overlay"]),
    "as a user, without namespaces": ([*ONE_MORE, *AS_A_USER], []),
}


class Trial:
    def __init__(self, bench, prefix, options):
        self.bench, self.command = bench, [*prefix, *WHYOOM, "run", "--json", "report.json", "--gpu", "t4", *options]

    def start(self, *job, **more):
        return self.bench.start(*self.command, *job, **more)

    def __call__(self, *job, **more):
        return self.bench.finish(self.start(*job, **more))
