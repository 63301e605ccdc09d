"""Makes the data in this folder with the code of 2de6d4b. ../making.py says how to run it."""

from tests.released import making
from tests.released.saved import SECOND

from .make_uploads import make_uploads

if __name__ == "__main__":
    making.main(SECOND, make_uploads)
