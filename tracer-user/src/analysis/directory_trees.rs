//! Merges the sites of a directory tree into one, and likewise each group that `similar_sites.rs` finds.
//!
//! Without a stack, the ledger charges a file to a site for its directory. A walk, or a series of temporary folders,
//! then leaves a few files open at each of many sites, none of which looks like a leak by itself.

use std::collections::BTreeMap;

use super::similar_sites;
use crate::event::{Kind, Text};
use crate::ledger::{Ledger, Member, Site};

/// Fewer directories than this stay apart, since a log and a cache may well be neighbours.
const MIN_DIRECTORIES: usize = 3;
/// The root of the filesystem has one component, the empty one. It is the ancestor of everything, and so is no tree.
const FILESYSTEM_ROOT_DEPTH: usize = 1;

pub struct MergedSites<'a> {
    pub sites: Vec<MergedSite<'a>>,
    /// For each of the ledger's sites, the id under which it is reported.
    pub reported_ids: Vec<Text>,
}

/// A site as the report has it, with its members.
pub struct MergedSite<'a> {
    site: SiteRef<'a>,
    pub members: Vec<Member>,
}

enum SiteRef<'a> {
    Ledger(&'a Site),
    Merged(Box<Site>),
}

impl MergedSite<'_> {
    pub fn site(&self) -> &Site {
        match &self.site {
            SiteRef::Ledger(site) => site,
            SiteRef::Merged(site) => site,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Directory<'a> {
    components: Vec<&'a str>,
    /// The index of its site in the ledger.
    site: usize,
}

struct Tree<'a> {
    /// How many leading components all the directories have in common.
    depth: usize,
    /// These are sorted.
    directories: &'a [Directory<'a>],
}

impl Tree<'_> {
    fn root(&self) -> String {
        self.directories[0].components[..self.depth].join("/")
    }
}

pub fn merge(ledger: &Ledger) -> MergedSites<'_> {
    let sites = ledger.sites.all();
    let mut members = ledger.members();
    let mut by_kind: BTreeMap<Kind, Vec<Directory<'_>>> = BTreeMap::new();
    for (index, site) in sites.iter().enumerate().filter(|&(index, _)| !members[index].is_empty()) {
        if let Some((kind, path)) = &site.folder {
            by_kind.entry(*kind).or_default().push(Directory { components: path.split('/').collect(), site: index });
        }
    }

    let mut merged = Vec::new();
    let mut merged_ids = vec![None; sites.len()];
    for (kind, mut directories) in by_kind {
        directories.sort_unstable();
        for tree in find_trees(&directories) {
            let parts: Vec<&Site> = tree.directories.iter().map(|directory| &sites[directory.site]).collect();
            let site = Site::of_tree(kind, &tree.root(), &parts);
            let mut tree_members = Vec::new();
            // Each directory's site has one unknown stack, and the tree has those stacks in the same order.
            for (stack, directory) in tree.directories.iter().enumerate() {
                merged_ids[directory.site] = Some(site.id());
                for mut member in members[directory.site].drain(..) {
                    member.charge.stack = stack;
                    tree_members.push(member);
                }
            }
            merged.push(MergedSite { site: SiteRef::Merged(Box::new(site)), members: tree_members });
        }
    }

    for group in similar_sites::find(sites, &members) {
        let site = group.merge(sites);
        let mut group_members = Vec::new();
        for &index in &group.sites {
            merged_ids[index] = Some(site.id());
            group_members.append(&mut members[index]);
        }
        for member in &mut group_members {
            member.charge.stack = 0;
        }
        merged.push(MergedSite { site: SiteRef::Merged(Box::new(site)), members: group_members });
    }

    let mut reported_ids = Vec::new();
    for ((site, members), merged_id) in sites.iter().zip(members).zip(merged_ids) {
        // Members take their counts with them when they move to another site, which can leave a site that did nothing.
        if merged_id.is_none() && site.stacks.iter().any(|stack| stack.opened > 0) {
            merged.push(MergedSite { site: SiteRef::Ledger(site), members });
        }
        reported_ids.push(merged_id.unwrap_or_else(|| site.id()));
    }
    MergedSites { sites: merged, reported_ids }
}

/// Descends from the root of the filesystem through the sorted `directories`. A directory is the root of a tree if it
/// has open files itself, or if the directories below it are spread over its branches and not gathered in one.
fn find_trees<'a>(directories: &'a [Directory<'a>]) -> Vec<Tree<'a>> {
    let mut trees = Vec::new();
    let mut candidates = vec![Tree { depth: 0, directories }];
    while let Some(Tree { depth, directories }) = candidates.pop() {
        if directories.len() < MIN_DIRECTORIES {
            continue;
        }
        let branches = || directories.chunk_by(|one, other| one.components.get(depth) == other.components.get(depth));
        let outside_largest_branch = directories.len() - branches().map(<[_]>::len).max().unwrap_or(0);
        let has_own_files = directories[0].components.len() == depth;
        let is_spread = outside_largest_branch >= MIN_DIRECTORIES || branches().count() == directories.len();
        if depth > FILESYSTEM_ROOT_DEPTH && (has_own_files || is_spread) {
            trees.push(Tree { depth, directories });
        } else {
            // Redaction can make several directories equal, and such a branch has nothing to descend into.
            let deeper = branches().filter(|branch| branch[0].components.len() > depth);
            candidates.extend(deeper.map(|branch| Tree { depth: depth + 1, directories: branch }));
        }
    }
    trees
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Describes each tree among the space-separated `paths` by its root and its number of directories.
    fn roots(paths: &str) -> Vec<String> {
        let mut directories: Vec<_> =
            paths.split(' ').map(|path| Directory { components: path.split('/').collect(), site: 0 }).collect();
        directories.sort_unstable();
        find_trees(&directories).iter().map(|tree| format!("{} {}", tree.root(), tree.directories.len())).collect()
    }

    #[test]
    fn equal_directories_at_the_top_are_no_tree() {
        assert_eq!(roots("data: data: data:"), [""; 0]);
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
