"""Ninapro DB5, exercise 1: finger movements under two Myo armbands, in MATLAB files."""

from pathlib import Path

from autobayes import Samples, fetch_zip, window_starts, windows_at

from .recordings import Recordings, number_in

_LENGTH, _STRIDE = 52, 26


class Ninapro(Recordings):
    description = "16 channels of EMG at 200 Hz in 260 ms windows, 12 finger movements"
    credit = "Pizzolato et al. 2017"
    pattern = "S*_E1_A1.mat"
    n_subjects = 10
    url = "https://ninapro.hevs.ch/files/DB5_Preproc/"

    def download(self, folder: Path) -> None:
        fetch_zip(folder, self.url, [f"s{n + 1}.zip" for n in range(self.n_subjects)])

    def read(self, path: Path) -> Samples:
        from scipy.io import loadmat

        content = loadmat(path)
        movement = content["restimulus"].ravel().astype(int)
        starts = window_starts(movement, _LENGTH, _STRIDE)
        starts = starts[movement[starts] > 0]
        columns = {"label": movement[starts], "subject": number_in(path.name.partition("_")[0])}
        return Samples(windows_at(content["emg"], starts, _LENGTH), columns, rate=200)
