"""What `stage` can tell about a build's release without the policy."""

from collections.abc import Iterator

from bot import words
from bot.wheels.contents import Contents, Need, WheelSet, needs
from bot.wheels.manifest import Manifest


class Outlook:
    """Warns of pins that may hold a release. `PolicyOutlook` knows whether they will."""

    def warnings(self, build: WheelSet, manifest: Manifest) -> Iterator[str]:
        if pins := [each for each in needs(build, build.wheels, Contents()) if not each.own]:
            yield (
                f"{words.some(map(str, pins), 5)}. The release waits for each such pin, unless the "
                "release index or one in pins_from offers it, or external names its project. "
                "The whole wheelgate package checks that here, given --policy."
            )

    def met_elsewhere(self, manifest: Manifest, need: Need) -> bool:
        """Whether users are known to take a pin from another index than the release."""
        return False
