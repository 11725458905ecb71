-- PostgreSQL's image runs this once, when its volume is new.
\getenv password LEDGER_PASSWORD
CREATE ROLE sayso LOGIN PASSWORD :'password';
CREATE DATABASE sayso OWNER sayso;
