from ._dynamics.simulate import simulate as simulate
from ._records.read import read as read
from ._records.record import Record as Record
