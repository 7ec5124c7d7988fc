"""The offsets of the rows in a tile's scratch array: `scratch[offsets.RHO + i]` is the density of cell i."""

import itertools

TILE_SIZE = 1088  # maximum cells in a tile, ghosts included, so that its rows fit in the L2 cache
ROW_PADDING = 8  # before each row, because loops read one item past each end
_row_offsets = itertools.count(ROW_PADDING, TILE_SIZE + ROW_PADDING)


def _allocate_row() -> int:
    return next(_row_offsets)


def _allocate_rows(count: int) -> list[int]:
    return list(itertools.islice(_row_offsets, count))


# The state, in the sweep's frame: n is along the sweep, t and b are transverse, and b is the hoop direction.
RHO, ENERGY, PRESSURE = _allocate_rows(3)
SOUND_SPEED = _allocate_row()  # longitudinal
MAX_TENSION = _allocate_row()  # the largest tension; the Lagrangian step adds that of the deviator
U, V, W = _allocate_rows(3)  # the velocity along n, t and b
SHEAR_MODULUS, YIELD_STRAIN, PLASTIC_STRAIN = _allocate_rows(3)
# The elastic strain deviator: stress = 2 G strain.
STRAIN_NN, STRAIN_TT, STRAIN_NT, STRAIN_NB, STRAIN_TB, STRAIN_BB = _allocate_rows(6)
MATERIAL_ID, NEW_MATERIAL_ID = _allocate_rows(2)

# Geometry, with the cell width as the unit of length. Face i is the lower face of cell i.
RADIUS, VOLUME = _allocate_rows(2)
GEOMETRIC_FACTOR = _allocate_row()  # (upper face area - lower face area) / volume

# The Lagrangian step. Triples are ordered n, t, b, like the velocities.
# 1 where a cell and both neighbours are of one material, else 0; 0 at first order.
SLOPE_MASK = _allocate_row()
EFFECTIVE_SOUND_SPEED, MAX_VELOCITY_SLOPE, FLATTENING, HOOP_STRESS = _allocate_rows(4)
V_COMPRESSION, W_COMPRESSION = _allocate_rows(2)  # v[j - 1] - v[j + 1] along the component's own axis
U_SLOPE, V_SLOPE, W_SLOPE = _allocate_rows(3)
P_SLOPE, V_STRESS_SLOPE, W_STRESS_SLOPE = _allocate_rows(3)
U_HALF, V_HALF, W_HALF = _allocate_rows(3)  # cell centres at t + dt / 2
P_HALF, V_STRESS_HALF, W_STRESS_HALF = _allocate_rows(3)
U_STAR, V_STAR, W_STAR = _allocate_rows(3)  # Riemann solutions at the faces
P_STAR, V_STRESS_STAR, W_STRESS_STAR = _allocate_rows(3)
AREA, SWEPT_VOLUME, LEFT_WAVE_SPEED, RIGHT_WAVE_SPEED = _allocate_rows(4)  # at the faces
SIGNAL_SPEED, INFLOW_SPEED = _allocate_rows(2)  # these limit the time step
MASS, LAGRANGIAN_VOLUME, WORK = _allocate_rows(3)
GRAVITY, GRAVITY_WORK = _allocate_rows(2)

# The remap.
SLOPE, ENERGY_SLOPE, MASS_FLUX, ENERGY_FLUX = _allocate_rows(4)
FLUX_CENTROID = _allocate_row()  # of the mass that crosses a face, in cell widths from the donor's centre
NEW_MASS, INVERSE_NEW_MASS, NEW_ENERGY = _allocate_rows(3)
U_FACE, V_FACE, W_FACE, SCALAR_FACE = _allocate_rows(4)  # mass averages over the flux through a face

# Temporaries that reuse the remap's rows while those are not live.
SHEAR_STRESS = MAX_SHEAR_STRESS = ENERGY_DENSITY = HARDENING = SCALAR_FACE
SHEAR_IMPEDANCE = TEMPERATURE = SLOPE
SHOCK_STRENGTH = UNDAMAGED_FRACTION = ENERGY_SLOPE
SOLIDUS = U_FACE
LIQUIDUS = FLUX_CENTROID

# History, which moves with the material. See `history`, `porosity` and `strain_rate`.
PEAK_PRESSURE, PORE_RATIO, PLASTIC_INCREMENT = _allocate_rows(3)
DISTENSION, SAVED_DENSITY, PREVIOUS_YIELD_STRAIN = _allocate_rows(3)  # their temporaries
MATRIX_DENSITY = SAVED_DENSITY

SCRATCH_SIZE = next(_row_offsets)
ROW_STRIDE = V - U
