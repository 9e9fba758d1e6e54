from watchd.install.scopes import project_scope
from watchd.util.projects import project_of


def test_an_empty_marker_in_a_shared_folder_makes_no_project(tmp_path):
    (app := tmp_path / "app").mkdir()
    (tmp_path / ".git").mkdir()
    tmp_path.chmod(0o1777)
    assert project_of(str(app)) == str(app)

    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/main\n")
    assert project_of(str(app)) == str(tmp_path)


def test_install_takes_no_such_marker_for_a_project(tmp_path, monkeypatch):
    (app := tmp_path / "app").mkdir()
    (tmp_path / ".git").mkdir()
    tmp_path.chmod(0o1777)
    monkeypatch.chdir(app)
    assert project_scope().project == app
