import numpy as np

from eosplug.formats import read


def test_read_swift_converts_sound_speed_and_masks_placeholders(gas, write_sample_file):
    assert read(write_sample_file(gas.format_swift())).sound_speed is None
    grid = read(
        write_sample_file(gas.format_swift().replace("-1.0e-10", "250", 1).replace("-1.0e-10", "1e-12", 1))
    )
    assert grid.log_interpolation
    assert grid.sound_speed[0, 0] == 0.25
    assert np.isfinite(grid.sound_speed).sum() == 1


def test_read_stewart_converts_sound_speed_from_extended_file(gas, write_sample_file):
    expected = np.sqrt(5 / 3 * gas.pressure / gas.rho[:, None])
    path = write_sample_file(gas.format_stewart(), "NEW-SESAME-STD.TXT")
    assert read(path).sound_speed is None
    ones = np.ones_like(expected)
    path.with_name("NEW-SESAME-EXT.TXT").write_text(
        gas.format_stewart(gas.entropy, 1e5 * expected, ones, ones)
    )
    grid = read(path)
    np.testing.assert_allclose(grid.sound_speed, expected, rtol=1e-7)
    assert not grid.log_interpolation
