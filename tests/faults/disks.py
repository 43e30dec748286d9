"""What can happen to a worker's data directory."""

import os
import shutil


def has_database(disk):
    """RocksDB makes this file as it opens. Unlike a glob, a walk allows for folders that go."""
    return any("CURRENT" in names for _, _, names in os.walk(disk))


def wipe(disk):
    shutil.rmtree(disk)
    disk.mkdir()


def replace(disk, source):
    shutil.rmtree(disk, ignore_errors=True)
    shutil.copytree(source, disk)


def corrupt(disk, random):
    """Damage a file or two of each partition, and say how. RocksDB never reads its LOG files."""
    done = []
    for folder in sorted(path.parent for path in disk.rglob("CURRENT")):
        files = [path for path in sorted(folder.glob("[!L]*")) if path.stat().st_size]
        for path in random.sample(files, min(len(files), random.randint(1, 2))):
            damage = random.choice([_overwrite, _truncate, _remove])
            done.append(f"{path.relative_to(disk)} {damage(path, random)}")
    return done


def _overwrite(path, random):
    size = path.stat().st_size
    start = random.randrange(size)
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.randbytes(min(64, size - start)))
    return f"overwritten at {start} of {size}"


def _truncate(path, random):
    size = path.stat().st_size
    os.truncate(path, left := random.randrange(size))
    return f"cut to {left} of {size}"


def _remove(path, _):
    path.unlink()
    return "removed"
