"""Makes the data in this folder with the code of 4b1bd8c. ../making.py says how to run it."""

from tests.released import making
from tests.released.saved import FIRST

from .make_databases import make_database
from .make_uploads import make_uploads
from .make_views import make_views

if __name__ == "__main__":
    making.main(FIRST, make_uploads, databases=make_database, views=make_views)
