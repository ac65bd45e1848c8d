from ._dynamics.simulate import simulate as simulate
from ._records.record import Record as Record
