# What tells a source tree from a folder of documents, and what is never read in either. All in lower case.
projects: >-
  makefile pyproject.toml setup.py package.json cargo.toml go.mod pom.xml build.gradle cmakelists.txt gemfile
  composer.json dockerfile
code: >-
  py pyi js jsx mjs ts tsx vue svelte css scss c h cc cpp hpp cu cs java kt scala go rs rb php swift m lua pl r jl sh
  bash ps1 sql hs ml ex exs erl clj dart zig tf proto
prose: md markdown mdx rst adoc txt log

# Patterns as in .gitignore, under the reason that is given for skipping them.
skipped:
  it may hold secrets: >-
    .env .env.* *.env *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk *.tfvars *.tfstate id_rsa* id_dsa*
    id_ecdsa* id_ed25519* .netrc .npmrc .pypirc .htpasswd .ssh/ .aws/ credentials credentials.json credentials.y*ml
    secrets/ secrets.json secrets.y*ml secrets.toml client_secret*.json service?account*.json
  hidden: .* __macosx/ thumbs.db desktop.ini
  vendored or generated: >-
    node_modules/ bower_components/ vendor/ third_party/ venv/ site-packages/ __pycache__/ *.egg-info/ *.min.js
    *.min.css *.map
  a lockfile: "*.lock *-lock.json *-lock.yaml go.sum"
