//! Reads from a crate's sources which of its top-level modules use which.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemMod, ItemUse, UseTree};

/// Each module, the modules that it uses, and one place where it does.
pub(super) type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// What the crate's root defines itself counts as one more module.
const ROOT: &str = "crate";

type Segments = Vec<String>;

pub(super) fn read(root: &Path) -> Result<Graph> {
    let base = root.parent().context("a crate's root is in a folder")?;
    let mut reader = Reader { base: base.to_owned(), folder: base.to_owned(), ..Reader::default() };
    reader.read_file(root)?;
    let mut graph: Graph = reader.modules.iter().map(|it| (it.clone(), BTreeMap::new())).collect();
    graph.insert(ROOT.to_owned(), BTreeMap::new());
    for Mention { module, path, file } in &reader.mentions {
        ensure!(
            path[0] != "*",
            "{file} imports `*` from or into the root, which hides what is used"
        );
        if let Some(owner) = reader.owner(&path[0], module == ROOT).filter(|it| it != module) {
            let uses = graph.entry(module.clone()).or_default();
            uses.entry(owner.to_owned())
                .or_insert_with(|| format!("`{}` in {file}", path.join("::")));
        }
    }
    Ok(graph)
}

/// A path from the crate's root, as a top-level module's file has it.
struct Mention {
    module: String,
    path: Segments,
    file: String,
}

#[derive(Default)]
struct Reader {
    base: PathBuf,
    /// Where the reader is: the file, the module's path, and the folder of its submodules.
    file: PathBuf,
    module: Segments,
    folder: PathBuf,
    modules: Vec<String>,
    /// Each name that the root imports, with the first segment of its path.
    exports: BTreeMap<String, String>,
    mentions: Vec<Mention>,
    error: Option<anyhow::Error>,
}

impl Reader {
    fn read_file(&mut self, path: &Path) -> Result<()> {
        let parse = || anyhow::Ok(syn::parse_file(&fs::read_to_string(path)?)?);
        let file = parse().with_context(|| format!("cannot read {}", path.display()))?;
        let outer = std::mem::replace(&mut self.file, path.to_owned());
        self.visit_file(&file);
        self.file = outer;
        self.error.take().map_or(Ok(()), Err)
    }

    /// The module that a name in the root comes from, unless that is another crate.
    fn owner<'a>(&'a self, name: &'a str, is_in_root: bool) -> Option<&'a str> {
        let origin = self.exports.get(name).map_or(name, String::as_str);
        if self.modules.iter().any(|module| module == origin) {
            Some(origin)
        } else if is_in_root || self.exports.contains_key(name) {
            None
        } else {
            Some(ROOT)
        }
    }

    /// The path as seen from the root, if it leads through there.
    fn through_root<'a>(&self, path: &'a [String]) -> Option<&'a [String]> {
        let supers = path.iter().take_while(|segment| *segment == "super").count();
        let rest = match path.first()?.as_str() {
            "crate" => &path[1..],
            "self" => return self.through_root(&path[1..]),
            _ if supers == self.module.len() => &path[supers..],
            _ => return None,
        };
        (!rest.is_empty()).then_some(rest)
    }

    fn mention(&mut self, path: &[String]) {
        if let Some(path) = self.through_root(path) {
            self.mentions.push(Mention {
                module: self.module.first().map_or(ROOT, String::as_str).to_owned(),
                path: path.to_vec(),
                file: self
                    .file
                    .strip_prefix(&self.base)
                    .unwrap_or(&self.file)
                    .display()
                    .to_string(),
            });
        }
    }

    /// A macro's arguments have no syntax, so any run of names joined by `::` is taken as a path.
    fn scan(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            if matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':') {
                colons += 1;
                continue;
            }
            if std::mem::take(&mut colons) != 2 {
                self.mention(&std::mem::take(&mut path));
            }
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.mention(&path);
    }
}

impl Visit<'_> for Reader {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if is_for_tests(&item.attrs) {
            return;
        }
        let name = item.ident.to_string();
        if self.module.is_empty() {
            self.modules.push(name.clone());
        }
        self.folder.push(&name);
        self.module.push(name);
        if item.content.is_some() {
            visit::visit_item_mod(self, item);
        } else {
            let flat = self.folder.with_extension("rs");
            let file = if flat.exists() { flat } else { self.folder.join("mod.rs") };
            self.error = self.error.take().or_else(|| self.read_file(&file).err());
        }
        self.module.pop();
        self.folder.pop();
    }

    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Fn(function) if is_for_tests(&function.attrs) => {}
            Item::Impl(block) if is_for_tests(&block.attrs) => {}
            Item::Use(import) if is_for_tests(&import.attrs) => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        for (path, name) in leaves(&item.tree, &[]) {
            match self.through_root(&path) {
                Some(_) if self.module.is_empty() && name == "*" => self.mention(&[name]),
                Some(path) if self.module.is_empty() => {
                    _ = self.exports.insert(name, path[0].clone())
                }
                _ => self.mention(&path),
            }
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(&path.segments.iter().map(|it| it.ident.to_string()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.scan(invocation.tokens.clone());
        visit::visit_macro(self, invocation);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|it| it.parse_args::<syn::Ident>().ok()).any(|name| name == "test")
}

/// Each path of a `use`, with the name that it gets.
fn leaves(tree: &UseTree, prefix: &[String]) -> Vec<(Segments, String)> {
    let with = |segment: String| [prefix, &[segment]].concat();
    match tree {
        UseTree::Path(path) => leaves(&path.tree, &with(path.ident.to_string())),
        UseTree::Group(group) => group.items.iter().flat_map(|it| leaves(it, prefix)).collect(),
        UseTree::Name(leaf) => vec![(with(leaf.ident.to_string()), leaf.ident.to_string())],
        UseTree::Rename(leaf) => vec![(with(leaf.ident.to_string()), leaf.rename.to_string())],
        UseTree::Glob(_) => vec![(with("*".to_owned()), "*".to_owned())],
    }
}
