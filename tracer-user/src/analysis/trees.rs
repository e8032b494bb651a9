//! Without stacks, files are charged to their directories. This makes one site of the many
//! directories that a walk, or a series of temporary folders, leaves files open in.

use std::collections::BTreeMap;

use super::site_details;
use crate::event::{Kind, Text};
use crate::ledger::{Ledger, Member, Site};

/// Fewer directories than this stay apart, since a log and a cache may well be neighbours.
const FEWEST_IN_TREE: usize = 3;

/// A site of the report, with its members.
pub struct Group<'a> {
    first: &'a Site,
    tree: Option<Site>,
    pub members: Vec<Member>,
}

impl Group<'_> {
    pub fn site(&self) -> &Site {
        self.tree.as_ref().unwrap_or(self.first)
    }
}

/// A directory's components, and the index of its site.
type Folder<'a> = (Vec<&'a str>, usize);

/// Also returns, for each of the ledger's sites, the id under which it is reported.
pub fn merge(ledger: &Ledger) -> (Vec<Group<'_>>, Vec<Text>) {
    let (sites, mut members) = (ledger.sites.all(), ledger.members());
    let mut by_kind: BTreeMap<Kind, Vec<Folder<'_>>> = BTreeMap::new();
    for (index, site) in sites.iter().enumerate().filter(|&(index, _)| !members[index].is_empty()) {
        if let Some((kind, directory)) = &site.folder {
            by_kind.entry(*kind).or_default().push((directory.split('/').collect(), index));
        }
    }
    let (mut groups, mut ids) = (Vec::new(), vec![None; sites.len()]);
    for (kind, mut folders) in by_kind {
        folders.sort_unstable();
        for (depth, folders) in trees(&folders) {
            let parts: Vec<&Site> = folders.iter().map(|folder| &sites[folder.1]).collect();
            let tree = Site::of_tree(kind, &folders[0].0[..depth].join("/"), &parts);
            let mut merged = Vec::new();
            for (stack, &(_, index)) in folders.iter().enumerate() {
                ids[index] = Some(site_details::id(&tree));
                members[index].iter_mut().for_each(|member| member.charge.stack = stack);
                merged.append(&mut members[index]);
            }
            groups.push(Group { first: parts[0], tree: Some(tree), members: merged });
        }
    }
    for ((site, members), id) in sites.iter().zip(members).zip(&mut ids).filter(|(_, id)| id.is_none()) {
        *id = Some(site_details::id(site));
        // Members take their counts with them when they move, which can leave a site that did nothing.
        if site.stacks.iter().any(|stack| stack.opened > 0) {
            groups.push(Group { first: site, tree: None, members });
        }
    }
    (groups, ids.into_iter().flatten().collect())
}

/// The runs of the sorted `folders` that are trees, each with the number of components in its root.
fn trees<'a, 'b>(folders: &'a [Folder<'b>]) -> Vec<(usize, &'a [Folder<'b>])> {
    let (mut trees, mut waiting) = (Vec::new(), vec![(0, folders)]);
    while let Some((depth, folders)) = waiting.pop() {
        if folders.len() < FEWEST_IN_TREE {
            continue;
        }
        let branches = || folders.chunk_by(|one, other| one.0.get(depth) == other.0.get(depth));
        let beside_largest = folders.len() - branches().map(<[_]>::len).max().unwrap_or(0);
        let has_own_files = folders[0].0.len() == depth;
        let is_evenly_spread = beside_largest >= FEWEST_IN_TREE || branches().count() == folders.len();
        // The root of the filesystem, at depth 1, is the ancestor of everything.
        if depth > 1 && (has_own_files || is_evenly_spread) {
            trees.push((depth, folders));
        } else {
            waiting.extend(branches().map(|branch| (depth + 1, branch)));
        }
    }
    trees
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roots(directories: &str) -> Vec<String> {
        let mut folders: Vec<Folder<'_>> = directories.split(' ').map(|it| (it.split('/').collect(), 0)).collect();
        folders.sort_unstable();
        let describe =
            |(depth, tree): (usize, &[Folder<'_>])| format!("{} {}", tree[0].0[..depth].join("/"), tree.len());
        trees(&folders).into_iter().map(describe).collect()
    }

    #[test]
    fn a_walk_is_one_tree_and_its_neighbours_stay_out() {
        assert_eq!(roots("/w/log /w/s/a/1 /w/s/a/1/2 /w/s/a/1/2/3 /w/s/b /w/s/c /w/s/d /etc"), ["/w/s 6"]);
        assert_eq!(roots("/w/s /w/s/a /w/s/a/b"), ["/w/s 3"]);
    }

    #[test]
    fn temporary_folders_are_one_tree() {
        assert_eq!(roots("/tmp/job1 /tmp/job2 /tmp/job3 /var/log"), ["/tmp 3"]);
    }

    #[test]
    fn a_few_unrelated_directories_are_none() {
        assert_eq!(roots("/w/log /w/cache"), [""; 0]);
        assert_eq!(roots(" /etc /srv /var/log /w"), [""; 0]);
    }
}
