import io
import tarfile

from runner.engines.archives import DataFiles, link_member, unpack_outputs


def test_outputs_cannot_land_outside_their_folder(tmp_path):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        tar.addfile(link_member("outputs/link", str(tmp_path)))
        for name in ("outputs/../up", f"{tmp_path}/absolute", "outputs/link/through", "outputs/ok"):
            member = tarfile.TarInfo(name)
            member.size, member.mode = 1, 0o4777
            tar.addfile(member, io.BytesIO(b"x"))
    data = buffer.getvalue()
    unpack_outputs((data[n : n + 700] for n in range(0, len(data), 700)), tmp_path / "out")

    files = sorted(str(p.relative_to(tmp_path)) for p in tmp_path.rglob("*") if p.is_file())
    assert files == ["out/link/through", "out/ok"]
    assert not (tmp_path / "out/link").is_symlink()
    assert (tmp_path / "out/ok").stat().st_mode & 0o4111 == 0


def test_data_is_known_by_its_content_wherever_it_lies(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, content in (("a", "same"), ("b", "same"), ("c", "else")):
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner/x").write_text(content)
    a, b, c = (DataFiles(tmp_path / name).content_hash() for name in "abc")

    assert a == b != c
    with tarfile.open(fileobj=io.BytesIO(b"".join(DataFiles(tmp_path / "c").archive()))) as tar:
        assert tar.extractfile("content/inner/x").read() == b"else"
