//! Looking for files: autoloading, templates that are compiled again and again, and storms of file checks.

use prof_profile::{Metric, NodeId};

use super::Finding;
use super::evidence::{Evidence, NOTABLE, Words};
use crate::analysis::words::FunctionSet;
use crate::text;
use crate::view::sum;

const FILE_CHECKS: &str = "file_exists is_file is_dir is_link is_readable is_writable is_writeable is_executable stat \
    lstat filemtime filectime filesize fileperms filetype realpath readlink glob scandir opendir readdir \
    stream_resolve_include_path SplFileInfo::is* SplFileInfo::getRealPath SplFileInfo::getMTime SplFileInfo::getSize \
    *DirectoryIterator::* FilesystemIterator::*";

pub fn autoloading(evidence: &mut Evidence) {
    let view = evidence.view;
    let in_composer = FunctionSet::named(view, "Composer\\Autoload\\ClassLoader::findFile*").outermost();
    let nodes = Vec::from_iter(view.node_ids().filter(|node| in_composer[node.index()].is_some()));
    let time = evidence.time_of(&nodes);
    if let Some(site) = evidence.site(&evidence.unexplained, nodes).filter(|_| evidence.is_notable(time, NOTABLE)) {
        let cost = evidence.cost(time);
        evidence.findings.push(Finding {
            kind: "autoload",
            title: "Autoloading searches the disk".into(),
            evidence: format!(
                "Composer's autoloader takes {cost} to look for the files of classes that its map lacks."
            ),
            remedy:
                "Build the optimised map with `composer dump-autoload --optimize`. If classes that do not exist are \
                     asked for, also pass `--classmap-authoritative`."
                    .into(),
            setting: Some("composer dump-autoload --optimize".into()),
            place: site.is_own.then(|| evidence.step(site.frame)),
            stack: evidence.stack(site.costliest),
            ..evidence.costing(time)
        });
        evidence.claim(&site.nodes);
    }

    let (loaders, checks) = (FunctionSet::named(view, "*utoload* *::loadClass"), FunctionSet::named(view, FILE_CHECKS));
    let is_search =
        |node: NodeId| checks.is_at(node) && view.stacks[node].parent.is_some_and(|caller| loaders.is_at(caller));
    let sites = evidence.sites(|node| is_search(node).then_some(()));
    evidence.report("autoload", sites, |evidence, site| {
        Some(Words {
            title: "Autoloading searches the disk".into(),
            evidence: format!("looks for the files of classes with {} for", evidence.name_at(site.costliest)),
            details: String::new(),
            remedy: "Load classes from a map, such as the one that `composer dump-autoload --optimize` builds.".into(),
        })
    });
}

pub fn templates(evidence: &mut Evidence) {
    for (engine, compiler, setting, remedy) in [
        (
            "Twig",
            "Twig\\Environment::compileSource",
            "cache",
            "Give Twig's `Environment` a writable directory as its `cache` option. If it has one, repeat the request.",
        ),
        (
            "Blade",
            "Illuminate\\View\\Compilers\\BladeCompiler::compile",
            "php artisan view:cache",
            "Run `php artisan view:cache` with each release, and keep `view.cache` on.",
        ),
    ] {
        let inside = FunctionSet::named(evidence.view, compiler).outermost();
        let nodes = Vec::from_iter(evidence.view.node_ids().filter(|node| inside[node.index()].is_some()));
        let site = evidence.site(&evidence.unexplained, nodes);
        let Some(site) = site.filter(|site| evidence.is_notable(site.amount, 2.0 * NOTABLE)) else { continue };
        evidence.findings.push(Finding {
            kind: "templates",
            title: format!("{engine} compiles its templates"),
            evidence: format!(
                "{engine} takes {} to compile templates, which it could keep.",
                evidence.cost(site.amount)
            ),
            remedy: remedy.into(),
            setting: Some(setting.into()),
            place: site.is_own.then(|| evidence.step(site.frame)),
            stack: inside[site.costliest.index()].map(|compiler| evidence.stack(compiler)).unwrap_or_default(),
            ..evidence.costing(site.amount)
        });
        evidence.claim(&site.nodes);
    }
}

pub fn file_checks(evidence: &mut Evidence) {
    let checks = FunctionSet::named(evidence.view, FILE_CHECKS);
    let sites = evidence.sites(|node| checks.is_at(node).then_some(()));
    evidence.report("file-checks", sites, |evidence, site| {
        let basis = &evidence.analysis.basis;
        let calls = evidence
            .view
            .values(Metric::Calls)
            .map_or(0, |calls| sum(site.nodes.iter().map(|node| calls[node.index()])));
        let calls = text::plural((calls / basis.count_of(Metric::Calls)) as usize, "call");
        Some(Words {
            title: "A storm of file checks".into(),
            evidence: format!(
                "asks the file system with {}{} for",
                evidence.name_at(site.costliest),
                evidence.through(site)
            ),
            details: if calls.starts_with("0 ") { String::new() } else { format!(" That is {calls}{}.", basis.per()) },
            remedy: "Remember each answer, or list the files once, when the code is released, and look in that list."
                .into(),
        })
    });
}
