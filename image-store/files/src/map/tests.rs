use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Difference, Map};
use crate::{Hash, Objects};

#[derive(Default)]
struct Counted {
    objects: Mutex<HashMap<Hash, Vec<u8>>>,
    reads: AtomicUsize,
}

impl Objects for Counted {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        self.reads.fetch_add(1, Relaxed);
        Ok(self.objects.lock()[name].clone())
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.objects.lock().insert(*name, object.into());
        Ok(())
    }
}

fn differing(objects: &Arc<Counted>, one: Hash, other: Hash) -> BTreeSet<Vec<u8>> {
    let mut keys = BTreeSet::new();
    let (one, other) = (
        Map::open(objects.clone(), one),
        Map::open(objects.clone(), other),
    );
    let mut note = |difference: Difference| {
        if let Difference::Key(key) = difference {
            assert!(keys.insert(key.to_vec()));
        }
        Ok(())
    };
    one.compare(&other, &mut note).unwrap();
    keys
}

#[test]
fn a_map_agrees_with_a_plain_one_as_it_grows_and_shrinks() {
    for seed in 0..40 {
        let (mut random, objects) = (fastrand::Rng::with_seed(seed), Arc::new(Counted::default()));
        let (mut map, mut model) = (Map::empty(objects.clone()).unwrap(), BTreeMap::new());
        let mut versions = vec![(map.flush().unwrap(), model.clone())];
        for step in 0..3000 {
            let key = vec![random.u8(..8), random.u8(..40)];
            let is_growing = step / 1000 != 1;
            let value = (is_growing && random.u8(..5) > 0)
                .then(|| vec![random.u8(..2); random.choice([0, 1, 9, 300]).unwrap()]);
            assert_eq!(map.get(&key).unwrap().as_ref(), model.get(&key));
            map.set(key.clone(), value.clone()).unwrap();
            match value {
                Some(value) => model.insert(key, value),
                None => model.remove(&key),
            };

            let (from, limit) = (vec![random.u8(..8), random.u8(..40)], random.usize(1..30));
            let expected = (model.range(from.clone()..))
                .filter(|(key, _)| key[0] == from[0])
                .map(|(key, value)| (key.clone(), value.clone()));
            let found = map.scan(&from[..1], &from, limit).unwrap();
            assert_eq!(found, Vec::from_iter(expected.take(limit)), "seed {seed}");

            if random.u8(..60) == 0 {
                let (top, (old_top, old)) =
                    (map.flush().unwrap(), random.choice(&versions).unwrap());
                let keys = model.keys().chain(old.keys()).cloned();
                let expected = keys.filter(|key| model.get(key) != old.get(key)).collect();
                assert_eq!(differing(&objects, top, *old_top), expected, "seed {seed}");
                versions.push((top, model.clone()));
            }
        }
    }
}

#[test]
fn one_change_costs_one_path_to_write_and_to_find() {
    let objects = Arc::new(Counted::default());
    let mut map = Map::empty(objects.clone()).unwrap();
    for key in 0..20_000_u32 {
        map.set(key.to_be_bytes().into(), Some(vec![1])).unwrap();
    }
    let (before, count) = (map.flush().unwrap(), objects.objects.lock().len());
    let key = 12_345_u32.to_be_bytes().to_vec();
    map.set(key.clone(), Some(vec![1])).unwrap();
    assert_eq!(map.flush().unwrap(), before);

    map.set(key.clone(), Some(vec![2])).unwrap();
    let after = map.flush().unwrap();
    assert!(objects.objects.lock().len() - count < 12);
    objects.reads.store(0, Relaxed);
    assert_eq!(differing(&objects, before, after), [key].into());
    assert!(objects.reads.load(Relaxed) < 24);
}
