import json
import os
import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxnn

X = np.random.default_rng(0).uniform(size=(5, 2))


def shallow(activation=None):
    weights, coefficients = [[1, -2], [0.5, 3], [-1, 0]], [np.pi, -2, 1 / 3]
    return jaxnn.ShallowNetwork(
        weights, [0.1, -0.2, 1], coefficients, activation or jaxnn.ReLU(2), [0.5, 0.25], [2, 4]
    )


def swish(t):
    return t * jax.nn.sigmoid(t)


@pytest.fixture
def path(tmp_path):
    jaxnn.save(tmp_path / "network", shallow())
    return tmp_path / "network"


def rewrite(path, edit):
    with np.load(path) as archive:
        members = dict(archive)
    header = json.loads(members["header"].item())
    edit(header, members)
    with path.open("wb") as file:
        np.savez(file, **members | {"header": np.bytes_(json.dumps(header))})


def test_the_file_is_a_plain_npz_at_exactly_the_path(path):
    assert os.listdir(path.parent) == ["network"]
    with np.load(path, allow_pickle=False) as archive:
        assert archive["arr_2"][0] == np.pi
    assert eqx.tree_equal(jaxnn.load(str(path)), shallow(), typematch=True)


def test_float64_is_rounded_only_on_request(path):
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match=r"float64.*jax_enable_x64"):
            jaxnn.load(path)
        with pytest.raises(ValueError, match="jax_enable_x64"):
            jaxnn.load(path, dtype="float64")
        assert eqx.tree_equal(jaxnn.load(path, dtype="float32"), shallow())


def test_numpy_parameters_are_not_rounded_in_silence_either(path):
    jaxnn.save(path, jax.device_get(shallow()))
    assert type(jaxnn.load(path).weights) is np.ndarray
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        jaxnn.load(path)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_lower_precisions_are_kept(path, dtype):
    network = jax.tree.map(lambda leaf: jax.device_put(np.asarray(leaf, dtype)), shallow())
    jaxnn.save(path, network)
    assert eqx.tree_equal(jaxnn.load(path), network)
    assert jaxnn.load(path, dtype="float64").weights.dtype == np.float64


def test_a_stack_of_networks_is_saved(path):
    stack = jax.tree.map(lambda leaf: jnp.stack([leaf] * 4), shallow())
    jaxnn.save(path, stack)
    assert eqx.tree_equal(jaxnn.load(path), stack)


def test_your_own_activation_is_supplied_again_and_checked(path):
    network = shallow(jaxnn.Activation(swish))
    jaxnn.save(path, network)
    with pytest.raises(ValueError, match=r"custom=\{'swish'"):
        jaxnn.load(path)
    with pytest.raises(ValueError, match="not the one that was saved"):
        jaxnn.load(path, custom={"swish": jnp.tanh})
    for supplied in (swish, network.activation):
        assert eqx.tree_equal(jaxnn.load(path, custom={"swish": supplied}), network)


def test_your_own_class_is_supplied_again(path):
    class Pair(eqx.Module):
        first: jaxnn.Network
        second: jaxnn.Network

    pair = Pair(shallow(), shallow(jaxnn.Tanh()))
    jaxnn.save(path, pair)
    with pytest.raises(ValueError, match="your own class 'Pair'"):
        jaxnn.load(path)
    assert eqx.tree_equal(jaxnn.load(path, custom={"Pair": Pair}), pair)
    one, other = jaxnn.Activation(lambda t: t), jaxnn.Activation(lambda t: -t)
    with pytest.raises(ValueError, match="both called '<lambda>'"):
        jaxnn.save(path, Pair(shallow(one), shallow(other)))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fill_the_disk(file, *arrays, **named):
        file.write(b"half a file")
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        jaxnn.save(path, shallow(jaxnn.Tanh()))
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["network"]


def test_saving_again_keeps_links_and_permissions(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o600)
    jaxnn.save(link, shallow(jaxnn.Tanh()))
    assert jaxnn.load(path).activation == jaxnn.Tanh()
    assert path.stat().st_mode & 0o777 == 0o600


def test_damage_anywhere_is_reported_or_harmless(path):
    whole = path.read_bytes()
    for end in range(0, len(whole), 97):
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match="truncated or damaged"):
            jaxnn.load(path)
    refused = 0
    for at in range(0, len(whole), 23):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x11]) + whole[at + 1 :])
        try:
            assert eqx.tree_equal(jaxnn.load(path), shallow())
        except ValueError as error:
            refused += "cannot load" in str(error)
    assert refused > 50


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"x,y\n1,2\n"),
        lambda file: pickle.dump([1, 2], file),
        lambda file: np.save(file, X),
        lambda file: np.savez(file, weights=X),
        lambda file: np.savez(file, header=X),
    ],
)
def test_a_foreign_file_is_named_as_such(path, write):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=r"not a file written by jaxnn\.save"):
        jaxnn.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header, _: header.update(version=2), "version 2, from a newer jaxnn"),
        (lambda header, _: header["content"].update(name="Future"), "'Future'"),
        (lambda header, _: header["content"]["fields"].pop("scale"), "with the fields"),
        (lambda header, _: header.update(content=3), "no network"),
        (lambda _, members: members.update(arr_1=np.zeros(7)), "damaged"),
        (lambda _, members: members.update(arr_1=np.array([{}])), "allow_pickle"),
    ],
)
def test_a_file_that_this_version_did_not_write_is_refused(path, edit, message):
    rewrite(path, edit)
    with pytest.raises(ValueError, match=message):
        jaxnn.load(path)


def test_bad_requests_name_their_cause(path, monkeypatch):
    with pytest.raises(TypeError, match=r"save\(path, network\)"):
        jaxnn.save(shallow(), path)
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(lambda network: jaxnn.save(path, network))(shallow())
    with pytest.raises(FileNotFoundError, match="no folder"):
        jaxnn.save(path.parent / "missing" / "network", shallow())
    with pytest.raises(ValueError, match="a folder"):
        jaxnn.save(path.parent, shallow())
    with pytest.raises(FileNotFoundError):
        jaxnn.load(path.parent / "missing")
    monkeypatch.setenv("JAXNN_MEMORY_GB", "1e-7")
    with pytest.raises(ValueError, match="GB of memory"):
        jaxnn.load(path)
